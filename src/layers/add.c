/* The sum of several inputs. */
#include "layers/steps.h"

static lace_status resolve(lace_layer *layer, const lace_resolving *resolving) {
    (void)resolving;
    lace_layer_resolve_joining(layer);
    for (int32_t i = 1; i < layer->input_count; i++)
        if (layer->inputs[i]->form.channels != layer->form.channels)
            return LACE_FAIL(LACE_ERROR_DATA, "\"%s\" has %d channels, but \"%s\" has %d",
                             layer->inputs[0]->name, layer->form.channels, layer->inputs[i]->name,
                             layer->inputs[i]->form.channels);
    return LACE_OK;
}

/* Takes dy back through the activation; the tape then passes it to both terms. */
static lace_status backward(lace_run *run, lace_step *step, lace_gradients *gradients) {
    const lace_pointwise *pointwise = step->operands;
    if (pointwise->activation == LACE_IDENTITY) return LACE_OK;
    gradients->dx = gradients->dy;
    return run->device->backend->activate_backward(run->device, pointwise, gradients);
}

static lace_status add_two(lace_run *run, lace_tensor *a, lace_tensor *b,
                           lace_activation activation, lace_tensor **sum) {
    LACE_TRY(lace_tensor_create(run, a->sites, a->channels, sum));
    const lace_matrix y = (*sum)->values;
    LACE_TRY(run->device->backend->add(run->device, a->values, b->values, activation, y));
    const lace_pointwise pointwise = {activation, {NULL, y.rows, y.channels}, y, NULL, a->channels};
    const lace_step step = {backward, NULL, *sum, {a, b}, lace_activation_keeps(activation)};
    return lace_tape_record(run, step, &pointwise, sizeof pointwise);
}

static lace_status forward(const lace_layer *layer, lace_run *run, lace_tensor *const *inputs,
                           const lace_epilogue *epilogue, lace_tensor **output) {
    *output = lace_tensor_hold(inputs[0]);
    for (int32_t i = 1; i < layer->input_count; i++) {
        lace_tensor *so_far = *output;
        const bool last = i == layer->input_count - 1;
        LACE_TRY(
            add_two(run, so_far, inputs[i], last ? epilogue->activation : LACE_IDENTITY, output));
        lace_tensor_release(run, so_far);
    }
    return LACE_OK;
}

const lace_layer_type lace_add_layer = {
    .name = "add",
    .fields = {lace_joining_fields},
    .settings_bytes = sizeof(int),
    .many_inputs = true,
    .traits = LACE_FUSES_ACTIVATION | LACE_IS_SUM,
    .resolve = resolve,
    .forward = forward,
};
