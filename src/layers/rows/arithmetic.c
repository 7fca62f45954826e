/* The difference, product and quotient of two inputs. */
#include "backend/rowwise.h"
#include "layers/layer.h"

typedef struct operands {
    lace_arithmetic job;
    lace_tensor *held[2]; /* until the gradient is known, unless it does not read them */
} operands;

static lace_status resolve(lace_layer *layer, const lace_resolving *resolving) {
    (void)resolving;
    if (layer->input_count != 2)
        return LACE_FAIL(LACE_ERROR_DATA, "\"inputs\" must be a list of two names");
    const lace_layer *a = layer->inputs[0], *b = layer->inputs[1];
    layer->form.channels = LACE_MAX(a->form.channels, b->form.channels);
    if (a->form.channels == b->form.channels || a->form.channels == 1 || b->form.channels == 1)
        return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA,
                     "\"%s\" has %d channels, but \"%s\" has %d; they need as many, or just one",
                     a->name, a->form.channels, b->name, b->form.channels);
}

static lace_status backward(lace_run *run, lace_step *step, lace_gradients *gradients) {
    operands *saved = step->operands;
    saved->job.dy = gradients->dy;
    saved->job.result = gradients->dx;
    saved->job.accumulate = gradients->accumulate;
    LACE_TRY(run->device->backend->arithmetic(run->device, &saved->job));
    for (int i = 0; i < 2; i++)
        if (saved->held[i]) lace_tensor_release(run, saved->held[i]);
    return LACE_OK;
}

static lace_status combine(lace_operator op, lace_run *run, lace_tensor *const *inputs,
                           lace_tensor **output) {
    operands saved = {{op, LACE_VALUE, inputs[0]->values, inputs[1]->values}};
    LACE_TRY(lace_tensor_create(run, inputs[0]->sites,
                                lace_all_channels(lace_arithmetic_channels(&saved.job)), output));
    saved.job.result = (*output)->values;
    LACE_TRY(run->device->backend->arithmetic(run->device, &saved.job));
    if (op == LACE_SUBTRACT) saved.job.a.data = saved.job.b.data = NULL;
    for (int side = 0; side < 2; side++) {
        if (!run->training || run->forgets || !inputs[side]->wants_gradient) continue;
        saved.job.wanted = side ? LACE_GRADIENT_OF_B : LACE_GRADIENT_OF_A;
        for (int i = 0; op != LACE_SUBTRACT && i < 2; i++)
            saved.held[i] = lace_tensor_hold(inputs[i]);
        LACE_TRY(lace_tape_record(run, (lace_step){backward, inputs[side], *output}, &saved,
                                  sizeof saved));
    }
    return LACE_OK;
}

#define ARITHMETIC_LAYER(kind, op)                                                                 \
    static lace_status kind(const lace_layer *layer, lace_run *run, lace_tensor *const *inputs,    \
                            const lace_epilogue *epilogue, lace_tensor **output) {                 \
        (void)layer, (void)epilogue;                                                               \
        return combine(op, run, inputs, output);                                                   \
    }                                                                                              \
    const lace_layer_type lace_##kind##_layer = {                                                  \
        .name = #kind, .many_inputs = true, .format = 2, .resolve = resolve, .forward = (kind)}

ARITHMETIC_LAYER(subtract, LACE_SUBTRACT);
ARITHMETIC_LAYER(multiply, LACE_MULTIPLY);
ARITHMETIC_LAYER(divide, LACE_DIVIDE);
