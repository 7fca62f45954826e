/* Keeps the sites whose score is above a threshold, or highest. Gradients flow through the values
 * that are kept, and never through the choice. */
#include "backend/selection.h"
#include "geometry/sets.h"
#include "layers/steps.h"

typedef struct settings {
    double threshold;
    int32_t most;
    const char *in_training;
} settings;

static const lace_field_spec fields[] = {
    {"threshold", LACE_FIELD_REAL, offsetof(settings, threshold), NAN, -1e30, 1e30},
    {"most", LACE_FIELD_INT, offsetof(settings, most), 0, 1, INT32_MAX},
    {"also_in_training", LACE_FIELD_TEXT, offsetof(settings, in_training)},
    {0},
};

static lace_status resolve(lace_layer *layer, const lace_resolving *resolving) {
    LACE_TRY(lace_need_zero_background(resolving));
    if (layer->input_count != 2 || layer->inputs[1]->form.channels != 1)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "\"inputs\" must be two names: the values, then a score of one channel");
    settings *select = layer->settings;
    layer->reads_full = false;
    if (isnan(select->threshold)) select->threshold = select->most ? -INFINITY : 0;
    if (select->most) layer->form.reach = INFINITY;
    if (!select->in_training) return LACE_OK;
    return lace_layer_take_sites(layer, resolving, "also_in_training", select->in_training);
}

static lace_status place(const lace_layer *layer, const lace_planning *planning,
                         lace_placement *placement) {
    const lace_sites *values = placement->sites;
    const lace_tensor *score = planning->choice;
    const settings *select = layer->settings;
    lace_selection selection = {score->sites, score->values, (float)select->threshold,
                                select->most};
    if (layer->sites_from && planning->training && !planning->evaluating) {
        lace_device *device = planning->geometry->device;
        const lace_sites *also = planning->placements[layer->sites_from->index].sites;
        int32_t *marks = NULL;
        LACE_TAKE(&device->memory, marks, score->sites->count);
        LACE_TRY(lace_sites_mark(device, score->sites, also, marks));
        selection.also = marks;
    }
    LACE_TRY(lace_geometry_select(planning->geometry, &selection, &placement->sites));
    return lace_plan_move(planning, values, placement->sites, layer->form.channels,
                          &placement->moves[0]);
}

const lace_layer_type lace_select_layer = {
    .name = "select",
    .fields = {fields},
    .settings_bytes = sizeof(settings),
    .many_inputs = true,
    .traits = LACE_CHOOSES_SITES,
    .format = 2,
    .resolve = resolve,
    .place = place,
    .forward = lace_forward_unchanged,
};
