/* Gives each site the average, maximum or sum over the cell that it lies in. */
#include "geometry/layouts.h"
#include "layers/steps.h"

typedef struct settings {
    int32_t width;
    lace_reduction mode;
} settings;

static const char *const modes[] = {"avg", "max", "sum", NULL};

static const lace_field_spec fields[] = {
    {"width", LACE_FIELD_INT, offsetof(settings, width), 0, 1, INT32_MAX, .required = true},
    {"mode", LACE_FIELD_CHOICE, offsetof(settings, mode), LACE_REDUCE_AVG, .choices = modes},
    {0},
};

static lace_status resolve(lace_layer *layer, const lace_resolving *resolving) {
    layer->form.reach = INFINITY; /* any site may move the cells */
    return lace_need_zero_background(resolving);
}

static lace_status place(const lace_layer *layer, const lace_planning *planning,
                         lace_placement *placement) {
    const settings *pool = layer->settings;
    return lace_geometry_cells(planning->geometry, placement->sites, pool->width, &placement->cells,
                               &placement->index);
}

static lace_status forward(const lace_layer *layer, lace_run *run, lace_tensor *const *inputs,
                           const lace_epilogue *epilogue, lace_tensor **output) {
    (void)epilogue;
    const settings *pool = layer->settings;
    const lace_placement *placement = &run->placements[layer->index];
    lace_tensor *pooled = NULL;
    LACE_TRY(
        lace_step_reduce(run, placement->index, placement->cells, pool->mode, inputs[0], &pooled));
    LACE_TRY(lace_step_gather(run, placement->index, placement->sites, pooled, output));
    lace_tensor_release(run, pooled);
    return LACE_OK;
}

const lace_layer_type lace_cell_pool_layer = {
    .name = "cell_pool",
    .fields = {fields},
    .settings_bytes = sizeof(settings),
    .traits = LACE_TAKES_SUBSETS | LACE_PASSES_SCALE,
    .format = 2,
    .resolve = resolve,
    .place = place,
    .forward = forward,
};
