/* The `activation` layer, and the step for any layer's activation that its kernel cannot apply. */
#include "layers/steps.h"

typedef struct operands {
    lace_pointwise pointwise;
    const lace_layer *layer;
} operands;

static lace_status backward(lace_run *run, lace_step *step, lace_gradients *gradients) {
    operands *saved = step->operands;
    saved->pointwise.x = step->input->values;
    if (saved->pointwise.slope)
        gradients->weight =
            lace_layer_gradients(saved->layer, run, saved->layer->parameter_count - 1);
    /* A slope has a gradient even where the input wants none. */
    if (!gradients->dx.data) gradients->dx = gradients->dy;
    return run->device->backend->activate_backward(run->device, &saved->pointwise, gradients);
}

lace_status lace_step_activate(lace_run *run, const lace_layer *layer, lace_activation activation,
                               lace_tensor *x, lace_tensor **y) {
    if (activation == LACE_IDENTITY) {
        *y = lace_tensor_hold(x);
        return LACE_OK;
    }
    LACE_TRY(lace_tensor_create(run, x->sites, x->channels, y));
    operands saved = {{activation, x->values, (*y)->values, NULL, x->channels}, layer};
    lace_step step = {backward, x, *y, .keeps = LACE_KEEP_OUTPUT};
    if (!lace_activation_fuses_backward(activation) && activation != LACE_SOFTMAX)
        step.keeps |= LACE_KEEP_INPUT;
    if (activation == LACE_PRELU) {
        saved.pointwise.slope = lace_layer_weights(layer, run, layer->parameter_count - 1);
        step.learns = !layer->frozen;
    }
    LACE_TRY(run->device->backend->activate_forward(run->device, &saved.pointwise));
    return lace_tape_record(run, step, &saved, sizeof saved);
}

lace_status lace_forward_unchanged(const lace_layer *layer, lace_run *run,
                                   lace_tensor *const *inputs, const lace_epilogue *epilogue,
                                   lace_tensor **output) {
    (void)layer, (void)run, (void)epilogue;
    *output = lace_tensor_hold(inputs[0]);
    return LACE_OK;
}

const lace_layer_type lace_activation_layer = {
    .name = "activation",
    .traits = LACE_TAKES_SUBSETS | LACE_IS_ACTIVATION | LACE_PASSES_SCALE | LACE_IGNORES_ACTIVITY,
    .forward = lace_forward_unchanged,
};
