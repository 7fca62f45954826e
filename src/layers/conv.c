/* Convolution: regular, strided, dilated, grouped or submanifold. */
#include "layers/filtered.h"
#include "layers/windowed.h"

#define AT(member) offsetof(lace_filtered, member)

static const lace_field_spec fields[] = {
    {"groups", LACE_FIELD_INT, AT(groups), 1, 1, LACE_MAX_CHANNELS},
    {"submanifold", LACE_FIELD_BOOL, AT(windowed.window.submanifold), false},
    {"min_active", LACE_FIELD_INT, AT(windowed.window.min_active), 1, 1, INT32_MAX},
    {LACE_SITE_RULE_FIELD},
    {0},
};

static lace_status input_field(const lace_layer *layer, const lace_field *out, lace_field *in) {
    const lace_window window = lace_window_complete(layer->settings, out->dims, false);
    return lace_window_fine_field(&window, out, in);
}

static lace_status resolve(lace_layer *layer, const lace_resolving *resolving) {
    lace_window *window = layer->settings;
    LACE_TRY(lace_window_resolve(layer, resolving, false));
    if (!window->submanifold && window->min_active == 1) layer->traits |= LACE_IGNORES_ACTIVITY;
    layer->overlap =
        lace_axes_mean(window->kernel, window->dims) / lace_axes_mean(window->stride, window->dims);
    LACE_TRY(lace_window_resolve_gather(layer, resolving));
    return lace_filtered_resolve(layer, lace_window_taps(window));
}

static bool is_per_site(const lace_window *window) {
    for (int axis = 0; axis < window->dims; axis++)
        if (window->kernel[axis] != 1 || window->stride[axis] != 1 || window->padding[axis])
            return false;
    return true;
}

static lace_status place(const lace_layer *layer, const lace_planning *planning,
                         lace_placement *placement) {
    const lace_windowed *settings = layer->settings;
    if (is_per_site(&settings->window) && !settings->to) return LACE_OK;
    return lace_window_place(layer, planning, &settings->window, settings->sites, LACE_USE_CONV,
                             placement);
}

const lace_layer_type lace_conv_layer = {
    .name = "conv",
    .fields = {lace_filtered_fields, lace_window_fields, fields},
    .settings_bytes = sizeof(lace_filtered),
    .traits = LACE_FILTERED_TRAITS,
    .input_field = input_field,
    .resolve = resolve,
    .place = place,
    .filter = lace_filtered_filter,
    .forward = lace_filtered_forward,
};
