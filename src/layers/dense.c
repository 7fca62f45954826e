/* Makes every site of the field active. Those that were not hold the background. */
#include "layers/steps.h"

static lace_status resolve(lace_layer *layer, const lace_resolving *resolving) {
    (void)resolving;
    if (layer->form.field.bounded) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA, "it fills a field, so the network needs a \"size\"");
}

static lace_status place(const lace_layer *layer, const lace_planning *planning,
                         lace_placement *placement) {
    const lace_sites *sparse = placement->sites;
    LACE_TRY(lace_geometry_full(planning->geometry, &layer->form.field, &placement->sites));
    return lace_plan_move(planning, sparse, placement->sites, layer->form.channels,
                          &placement->moves[0]);
}

const lace_layer_type lace_dense_layer = {
    .name = "dense",
    .traits = LACE_FILLS_FIELD | LACE_PASSES_SCALE | LACE_IGNORES_ACTIVITY,
    .format = 2,
    .resolve = resolve,
    .place = place,
    .forward = lace_forward_unchanged,
};
