/* A matrix applied to each site by itself. */
#include "layers/filtered.h"

static lace_status resolve(lace_layer *layer, const lace_resolving *resolving) {
    lace_filtered *settings = layer->settings;
    if (!settings->channels && resolving->data_outputs) {
        settings->channels = resolving->data_outputs;
        LACE_TRY(lace_json_set(resolving->json, "channels", json_integer(settings->channels)));
    }
    return lace_filtered_resolve(layer, 0);
}

const lace_layer_type lace_linear_layer = {
    .name = "linear",
    .fields = {lace_filtered_fields},
    .settings_bytes = sizeof(lace_filtered),
    .traits = LACE_FILTERED_TRAITS | LACE_IGNORES_ACTIVITY,
    .resolve = resolve,
    .filter = lace_filtered_filter,
    .forward = lace_filtered_forward,
};
