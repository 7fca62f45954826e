/* A range of the input's channels. */
#include "layers/layer.h"

typedef struct settings {
    int32_t first, channels;
} settings;

static const lace_field_spec fields[] = {
    {"first", LACE_FIELD_INT, offsetof(settings, first), 0, 0, LACE_MAX_CHANNELS},
    {"channels", LACE_FIELD_INT, offsetof(settings, channels), 0, 1, LACE_MAX_CHANNELS,
     .required = true},
    {0},
};

static lace_status resolve(lace_layer *layer, const lace_resolving *resolving) {
    (void)resolving;
    const settings *slice = layer->settings;
    if (slice->first + slice->channels > layer->form.channels)
        return LACE_FAIL(LACE_ERROR_DATA, "its input has only %d channels", layer->form.channels);
    layer->form.channels = slice->channels;
    return LACE_OK;
}

static lace_status backward(lace_run *run, lace_step *step, lace_gradients *gradients) {
    const lace_column_copy *forth = step->operands;
    const lace_column_copy back = {.from = gradients->dy,
                                   .to = gradients->dx,
                                   .to_first = forth->from_first,
                                   .channels = forth->channels};
    const size_t bytes = lace_matrix_bytes(run->device, back.to);
    LACE_TRY(run->device->backend->zero(run->device, back.to.data, bytes));
    return run->device->backend->copy_columns(run->device, &back);
}

static lace_status forward(const lace_layer *layer, lace_run *run, lace_tensor *const *inputs,
                           const lace_epilogue *epilogue, lace_tensor **output) {
    (void)epilogue;
    const settings *slice = layer->settings;
    const lace_subset channels = lace_all_channels(slice->channels);
    LACE_TRY(lace_tensor_create(run, inputs[0]->sites, channels, output));
    const lace_column_copy copy = {.from = inputs[0]->values,
                                   .to = (*output)->values,
                                   .from_first = slice->first,
                                   .channels = channels};
    LACE_TRY(run->device->backend->copy_columns(run->device, &copy));
    const lace_step step = {backward, inputs[0], *output, .overwrites = true};
    return lace_tape_record(run, step, &copy, sizeof copy);
}

const lace_layer_type lace_slice_layer = {
    .name = "slice",
    .fields = {fields},
    .settings_bytes = sizeof(settings),
    .traits = LACE_PASSES_SCALE | LACE_IGNORES_ACTIVITY,
    .format = 2,
    .resolve = resolve,
    .forward = forward,
};
