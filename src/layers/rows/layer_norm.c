/* `layer_norm` normalises each row by itself, and `group_norm` each sample's rows together. */
#include "backend/rowwise.h"
#include "geometry/layouts.h"
#include "layers/layer.h"

enum { SCALE, SHIFT };

typedef struct settings {
    double eps;
    int32_t groups;
} settings;

typedef struct operands {
    const lace_layer *layer;
    lace_row_norm norm;
} operands;

static const lace_field_spec fields[] = {
    {"eps", LACE_FIELD_REAL, offsetof(settings, eps), 1e-5, 0, 1e9},
    {"groups", LACE_FIELD_INT, offsetof(settings, groups), 1, 1, LACE_MAX_CHANNELS},
    {0},
};

static lace_status resolve(lace_layer *layer, const lace_resolving *resolving) {
    (void)resolving;
    const int32_t groups = ((const settings *)layer->settings)->groups;
    if (layer->form.channels % groups)
        return LACE_FAIL(LACE_ERROR_DATA, "its %d channels do not make %d equal \"groups\"",
                         layer->form.channels, groups);
    lace_layer_add_vector(layer, "weight", LACE_PARAMETER_CHANNEL, 1);
    lace_layer_add_vector(layer, "bias", LACE_PARAMETER_CHANNEL, 0);
    return LACE_OK;
}

static lace_status backward(lace_run *run, lace_step *step, lace_gradients *gradients) {
    const operands *saved = step->operands;
    gradients->weight = lace_layer_gradients(saved->layer, run, SCALE);
    gradients->bias = lace_layer_gradients(saved->layer, run, SHIFT);
    return run->device->backend->row_norm_backward(run->device, &saved->norm, gradients);
}

static lace_status forward(const lace_layer *layer, lace_run *run, lace_tensor *const *inputs,
                           const lace_epilogue *epilogue, lace_tensor **output) {
    const settings *given = layer->settings;
    lace_tensor *x = inputs[0];
    LACE_TRY(lace_tensor_create(run, x->sites, x->channels, output));
    operands saved = {layer,
                      {.x = x->values,
                       .y = (*output)->values,
                       .groups = given->groups,
                       .eps = (float)given->eps,
                       .scale = lace_layer_weights(layer, run, SCALE),
                       .shift = lace_layer_weights(layer, run, SHIFT)}};
    const lace_layout *layout = run->placements[layer->index].layout;
    if (layout) saved.norm.layout = *layout;
    if (epilogue->residual) saved.norm.residual = epilogue->residual->values;
    LACE_TRY(run->device->backend->row_norm_forward(run->device, &saved.norm));
    const lace_step step = {backward,
                            x,
                            *output,
                            .bypass = {epilogue->residual},
                            .keeps = LACE_KEEP_INPUT,
                            .learns = !layer->frozen};
    return lace_tape_record(run, step, &saved, sizeof saved);
}

const lace_layer_type lace_layer_norm_layer = {
    .name = "layer_norm",
    .fields = {fields},
    .settings_bytes = sizeof(settings),
    .traits = LACE_FUSES_RESIDUAL | LACE_IGNORES_ACTIVITY,
    .format = 2,
    .resolve = resolve,
    .forward = forward,
};

static lace_status resolve_by_sample(lace_layer *layer, const lace_resolving *resolving) {
    LACE_TRY(lace_need_zero_background(resolving));
    layer->form.reach = INFINITY;
    return resolve(layer, resolving);
}

static lace_status place_by_sample(const lace_layer *layer, const lace_planning *planning,
                                   lace_placement *placement) {
    (void)layer;
    return lace_geometry_layout(planning->geometry, placement->sites, &placement->layout);
}

const lace_layer_type lace_group_norm_layer = {
    .name = "group_norm",
    .fields = {fields},
    .settings_bytes = sizeof(settings),
    .traits = LACE_FUSES_RESIDUAL,
    .format = 2,
    .resolve = resolve_by_sample,
    .place = place_by_sample,
    .forward = forward,
};
