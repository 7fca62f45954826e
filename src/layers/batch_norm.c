/* `batch_norm`; `affine`, which is one without statistics; and `scale`, which never learns. */
#include "layers/quantized.h"
#include "layers/steps.h"

#include <float.h>

enum { SCALE, SHIFT, RUNNING_MEAN, RUNNING_VAR };

typedef struct settings {
    double eps, momentum;
    double weight, bias; /* to start from */
} settings;

typedef struct operands {
    const lace_layer *layer;
    lace_norm norm;
} operands;

static lace_status remake(lace_run *run, lace_step *step) {
    lace_norm norm = ((const operands *)step->operands)->norm;
    norm.x = step->input->values;
    norm.y = step->output->values;
    if (step->bypass[0]) norm.residual = step->bypass[0]->values;
    return run->device->backend->norm_repeat(run->device, &norm);
}

static lace_status backward(lace_run *run, lace_step *step, lace_gradients *gradients) {
    operands *saved = step->operands;
    saved->norm.x = step->input->values;
    saved->norm.y = step->output->values;
    if (!(step->keeps & LACE_KEEP_OUTPUT)) saved->norm.y.data = NULL;
    gradients->weight = lace_layer_gradients(saved->layer, run, SCALE);
    gradients->bias = lace_layer_gradients(saved->layer, run, SHIFT);
    LACE_TRY(run->device->backend->norm_backward(run->device, &saved->norm, gradients));
    lace_pool_give(&run->device->memory, saved->norm.saved);
    return LACE_OK;
}

/* Which side of a rectifier a value was on shows in the input, unless a residual moved it. */
static unsigned output_kept(const lace_epilogue *epilogue) {
    if (epilogue->activation == LACE_RELU && !epilogue->residual) return 0;
    return lace_activation_keeps(epilogue->activation);
}

static lace_status forward(const lace_layer *layer, lace_run *run, lace_tensor *const *inputs,
                           const lace_epilogue *epilogue, lace_tensor **output) {
    const settings *given = layer->settings;
    lace_tensor *x = inputs[0];
    if (layer->int8) return lace_step_int8_scale(layer, run, x, epilogue, output);
    LACE_TRY(lace_tensor_create(run, x->sites, x->channels, output));
    /* With no sites to learn from, a norm goes by its running statistics. */
    const bool fixed = layer->frozen || run->evaluating || layer->constants ||
                       lace_run_layout(run, layer->parameters[RUNNING_MEAN].index).fixed;
    operands saved = {layer,
                      {.x = x->values,
                       .y = (*output)->values,
                       .active = fixed ? 0 : x->sites->count,
                       .weights = layer->type->norm(layer, run),
                       .momentum = (float)given->momentum,
                       .training = run->training,
                       .activation = epilogue->activation,
                       .sharing = fixed ? NULL : run->norm_sharing}};
    if (epilogue->residual) saved.norm.residual = epilogue->residual->values;
    if (!fixed) saved.norm.moments = x->moments;
    if (run->training)
        LACE_TAKE(&run->device->memory, saved.norm.saved, 4 * (int64_t)x->channels.count + 4);
    LACE_TRY(run->device->backend->norm_forward(run->device, &saved.norm));
    lace_pool_give(&run->device->memory, x->moments.sums);
    x->moments.sums = NULL;
    const lace_step step = {backward,
                            x,
                            *output,
                            .bypass = {epilogue->residual},
                            .keeps = LACE_KEEP_INPUT | output_kept(epilogue),
                            .learns = !layer->frozen,
                            .claims = true,
                            .remake = remake};
    LACE_TRY(lace_tape_record(run, step, &saved, sizeof saved));
    lace_tape_allow_remaking(run, *output, 1);
    return LACE_OK;
}

static const lace_field_spec fields[] = {
    {"eps", LACE_FIELD_REAL, offsetof(settings, eps), 1e-5, 0, 1e9},
    {"momentum", LACE_FIELD_REAL, offsetof(settings, momentum), 0.1, 0, 1},
    {0},
};

static lace_status resolve(lace_layer *layer, const lace_resolving *resolving) {
    (void)resolving;
    lace_layer_add_vector(layer, "weight", LACE_PARAMETER_CHANNEL, 1);
    lace_layer_add_vector(layer, "bias", LACE_PARAMETER_CHANNEL, 0);
    lace_layer_add_vector(layer, "running_mean", LACE_PARAMETER_FIXED, 0);
    lace_layer_add_vector(layer, "running_var", LACE_PARAMETER_FIXED, 1);
    if (layer->frozen) layer->traits |= LACE_IGNORES_ACTIVITY;
    return LACE_OK;
}

static lace_norm_weights running_figures(const lace_layer *layer, const lace_run *run) {
    return (lace_norm_weights){
        lace_layer_weights(layer, run, SCALE), lace_layer_weights(layer, run, SHIFT),
        lace_layer_weights(layer, run, RUNNING_MEAN), lace_layer_weights(layer, run, RUNNING_VAR),
        (float)((const settings *)layer->settings)->eps};
}

const lace_layer_type lace_batch_norm_layer = {
    .name = "batch_norm",
    .fields = {fields},
    .settings_bytes = sizeof(settings),
    .traits = LACE_FUSES_ACTIVATION | LACE_FUSES_RESIDUAL | LACE_IGNORES_ACTIVITY_IN_EVALUATION,
    .resolve = resolve,
    .norm = running_figures,
    .forward = forward,
};

static lace_status resolve_scale(lace_layer *layer, const lace_resolving *resolving) {
    (void)resolving;
    lace_layer_add_vector(layer, "weight", LACE_PARAMETER_FIXED, 1);
    lace_layer_add_vector(layer, "bias", LACE_PARAMETER_FIXED, 0);
    layer->frozen = true;
    return lace_layer_add_zeros(layer, layer->form.channels);
}

/* A mean and a variance of zero, with an eps of one, leave the values as they are. */
static lace_norm_weights fixed_figures(const lace_layer *layer, const lace_run *run) {
    float *zeros = (float *)lace_layer_constants(layer, run);
    return (lace_norm_weights){lace_layer_weights(layer, run, SCALE),
                               lace_layer_weights(layer, run, SHIFT), zeros, zeros, 1};
}

const lace_layer_type lace_scale_layer = {
    .name = "scale",
    .settings_bytes = sizeof(settings),
    .traits = LACE_FUSES_ACTIVATION | LACE_FUSES_RESIDUAL | LACE_IGNORES_ACTIVITY | LACE_TAKES_INT8,
    .resolve = resolve_scale,
    .norm = fixed_figures,
    .forward = forward,
};

static const lace_field_spec affine_fields[] = {
    {"weight", LACE_FIELD_REAL, offsetof(settings, weight), 1, -FLT_MAX, FLT_MAX},
    {"bias", LACE_FIELD_REAL, offsetof(settings, bias), 0, -FLT_MAX, FLT_MAX},
    {0},
};

static lace_status resolve_affine(lace_layer *layer, const lace_resolving *resolving) {
    (void)resolving;
    const settings *given = layer->settings;
    lace_layer_add_vector(layer, "weight", LACE_PARAMETER_CHANNEL, (float)given->weight);
    lace_layer_add_vector(layer, "bias", LACE_PARAMETER_CHANNEL, (float)given->bias);
    return lace_layer_add_zeros(layer, layer->form.channels);
}

const lace_layer_type lace_affine_layer = {
    .name = "affine",
    .fields = {affine_fields},
    .settings_bytes = sizeof(settings),
    .traits = LACE_FUSES_ACTIVATION | LACE_FUSES_RESIDUAL | LACE_IGNORES_ACTIVITY,
    .format = 2,
    .resolve = resolve_affine,
    .norm = fixed_figures,
    .forward = forward,
};
