/* Keeps the sites whose score is above a threshold. Gradients flow through the values that are
 * kept, and never through the choice. */
#include "layers/steps.h"

typedef struct settings {
    double threshold;
} settings;

static const lace_field_spec fields[] = {
    {"threshold", LACE_FIELD_REAL, offsetof(settings, threshold), 0, -1e30, 1e30},
    {0},
};

static lace_status resolve(lace_layer *layer, const lace_resolving *resolving) {
    LACE_TRY(lace_need_zero_background(resolving));
    if (layer->input_count != 2 || layer->inputs[1]->form.channels != 1)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "\"inputs\" must be two names: the values, then a score of one channel");
    layer->reads_full = false;
    return LACE_OK;
}

static lace_status place(const lace_layer *layer, const lace_planning *planning,
                         lace_placement *placement) {
    const lace_sites *values = placement->sites;
    const lace_tensor *score = planning->choice;
    const float threshold = (float)((const settings *)layer->settings)->threshold;
    LACE_TRY(lace_geometry_select(planning->geometry, score->sites, score->values, threshold,
                                  &placement->sites));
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
