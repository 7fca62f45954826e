/* Element dropout: in training each value is dropped by itself, and the rest are scaled up. */
#include "layers/layer.h"

typedef struct settings {
    double rate;
} settings;

static const lace_field_spec fields[] = {
    {"rate", LACE_FIELD_REAL, offsetof(settings, rate), 0.5, 0, 0.999},
    {0},
};

static lace_status backward(lace_run *run, lace_step *step, lace_gradients *gradients) {
    lace_dropout *dropout = step->operands;
    dropout->x = gradients->dy;
    dropout->y = gradients->dx;
    return run->device->backend->dropout(run->device, dropout);
}

static lace_status forward(const lace_layer *layer, lace_run *run, lace_tensor *const *inputs,
                           const lace_epilogue *epilogue, lace_tensor **output) {
    (void)epilogue;
    lace_tensor *x = inputs[0];
    if (!run->training || run->evaluating) {
        *output = lace_tensor_hold(x);
        return LACE_OK;
    }
    LACE_TRY(lace_tensor_create(run, x->sites, x->channels, output));
    const lace_dropout dropout = {.sites = x->sites,
                                  .x = x->values,
                                  .y = (*output)->values,
                                  .rate = (float)((const settings *)layer->settings)->rate,
                                  .key = run->placements[layer->index].key,
                                  .first_sample = run->first_sample};
    LACE_TRY(run->device->backend->dropout(run->device, &dropout));
    const lace_step step = {backward, x, *output, .overwrites = true};
    return lace_tape_record(run, step, &dropout, sizeof dropout);
}

const lace_layer_type lace_dropout_layer = {
    .name = "dropout",
    .fields = {fields},
    .settings_bytes = sizeof(settings),
    .traits = LACE_TAKES_SUBSETS | LACE_PASSES_SCALE | LACE_IGNORES_ACTIVITY_IN_EVALUATION,
    .forward = forward,
};
