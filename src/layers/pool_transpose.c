/* Transposed pooling: each site adds its row to every site of its window. It is the gradient of a
 * sum pool, whose forward pass is its own gradient. */
#include "layers/windowed.h"

static const lace_field_spec fields[] = {{LACE_OUTPUT_PADDING_FIELD}, {0}};

static lace_status input_field(const lace_layer *layer, const lace_field *out, lace_field *in) {
    const lace_window window = lace_window_complete(layer->settings, out->dims, true);
    return lace_window_coarse_field(&window, out, in);
}

static lace_status resolve(lace_layer *layer, const lace_resolving *resolving) {
    LACE_TRY(lace_need_zero_background(resolving));
    LACE_TRY(lace_window_resolve(layer, resolving, true));
    return lace_window_resolve_spread(layer, resolving);
}

static lace_status place(const lace_layer *layer, const lace_planning *planning,
                         lace_placement *placement) {
    const lace_sites *coarse = placement->sites;
    LACE_TRY(lace_window_spread(layer, planning, placement));
    return lace_geometry_map(planning->geometry, placement->sites, coarse, layer->settings,
                             LACE_USE_POOL | LACE_USE_BACKWARD, layer->form.channels,
                             &placement->map);
}

static lace_status backward(lace_run *run, lace_step *step, lace_gradients *gradients) {
    lace_pooling *pooling = step->operands;
    pooling->x = gradients->dy;
    pooling->y = gradients->dx;
    return run->device->backend->pool_forward(run->device, pooling);
}

static lace_status forward(const lace_layer *layer, lace_run *run, lace_tensor *const *inputs,
                           const lace_epilogue *epilogue, lace_tensor **output) {
    (void)epilogue;
    const lace_map *map = run->placements[layer->index].map;
    LACE_TRY(lace_tensor_create(run, map->fine, inputs[0]->channels, output));
    const lace_gradients spread = {inputs[0]->values, (*output)->values};
    const lace_pooling pooling = {map, map->fine, LACE_REDUCE_SUM, spread.dx, spread.dy};
    LACE_TRY(run->device->backend->pool_backward(run->device, &pooling, &spread));
    const lace_step step = {backward, inputs[0], *output, .overwrites = true};
    return lace_tape_record(run, step, &pooling, sizeof pooling);
}

const lace_layer_type lace_pool_transpose_layer = {
    .name = "pool_transpose",
    .fields = {lace_window_fields, fields},
    .settings_bytes = sizeof(lace_windowed),
    .traits = LACE_POOL_TRAITS,
    .format = 2,
    .input_field = input_field,
    .resolve = resolve,
    .place = place,
    .forward = forward,
};
