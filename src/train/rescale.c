#include "train/rescale.h"

#include "net/results.h"

typedef struct rescaling {
    lace_learner *learner;
    double *factors; /* by layer index: how much each output grows */
    bool *pinned;    /* outputs whose readers could not undo a change */
} rescaling;

static bool can_rescale(const lace_layer *layer) { return layer->type->filter && !layer->frozen; }

static void pin_outputs(const lace_model *model, bool *pinned) {
    for (int32_t i = 0; i < model->info.output_count; i++)
        pinned[lace_output_layer(model, i)->index] = true;
    for (const lace_layer *layer = lace_model_last(model); layer > model->layers; layer--) {
        const bool passes = (layer->traits & LACE_PASSES_SCALE) && !pinned[layer->index];
        for (int32_t i = 0; i < layer->input_count; i++)
            pinned[layer->inputs[i]->index] |= !passes && !can_rescale(layer);
    }
}

static lace_status measure(void *context, const lace_layer *last, const lace_tensor *output) {
    rescaling *all = context;
    lace_engine *engine = all->learner->engine;
    const lace_layer *layer = last;
    while (layer->traits & LACE_IS_ACTIVATION && layer->inputs[0]->type) layer = layer->inputs[0];
    if (!can_rescale(layer) || all->pinned[layer->index]) return LACE_OK;
    const int64_t count = output->sites->count * output->values.channels;
    float *values = NULL;
    LACE_TRY(lace_engine_download(engine, output->values, output->sites->count, &values));
    double sums[] = {0, (double)count};
    for (int64_t i = 0; i < count; i++) sums[0] += fabsf(values[i]);
    lace_pool_give(&engine->device.host, values);
    LACE_TRY(lace_learner_sum(all->learner, sums, LACE_COUNT_OF(sums)));
    if (sums[0] > 0 && isfinite(sums[0])) all->factors[layer->index] = pow(sums[0] / sums[1], -0.1);
    return LACE_OK;
}

static lace_status multiply(lace_engine *engine, float *array, const lace_parameter *parameter,
                            double factor) {
    lace_device *device = &engine->device;
    const int64_t count = lace_parameter_count(parameter);
    const size_t bytes = (size_t)count * sizeof(float);
    float *values = NULL;
    LACE_TAKE(&device->host, values, count);
    LACE_TRY(device->backend->download(device, values, array + parameter->offset, bytes));
    for (int64_t i = 0; i < count; i++) values[i] = (float)(values[i] * factor);
    LACE_TRY(device->backend->upload(device, array + parameter->offset, values, bytes));
    lace_pool_give(&device->host, values);
    return LACE_OK;
}

static lace_status apply(const rescaling *all, const lace_layer *layer) {
    lace_learner *learner = all->learner;
    const double below = all->factors[layer->inputs[0]->index];
    if (layer->traits & LACE_PASSES_SCALE) all->factors[layer->index] = below;
    for (int32_t i = 0; can_rescale(layer) && i < layer->parameter_count; i++) {
        const lace_parameter *parameter = &layer->parameters[i];
        if (parameter->role == LACE_PARAMETER_CHANNEL) continue;
        const double factor =
            all->factors[layer->index] / (parameter->role == LACE_PARAMETER_BIAS ? 1 : below);
        LACE_TRY(multiply(learner->engine, learner->engine->values, parameter, factor));
        LACE_TRY(multiply(learner->engine, learner->first, parameter, factor));
    }
    return LACE_OK;
}

static lace_status rescale(rescaling *all, lace_feed *feed) {
    lace_engine *engine = all->learner->engine;
    const lace_model *model = engine->model;
    LACE_NEW(all->factors, model->info.layer_count + 1);
    LACE_NEW(all->pinned, model->info.layer_count + 1);
    for (int32_t i = 0; i <= model->info.layer_count; i++) all->factors[i] = 1;
    pin_outputs(model, all->pinned);

    lace_run run = lace_learner_run(all->learner);
    LACE_TRY(lace_engine_forward(engine, feed, &(lace_observer){measure, all}, &run));
    for (const lace_layer *layer = model->layers + 1; layer <= lace_model_last(model); layer++)
        LACE_TRY(apply(all, layer));
    return LACE_OK;
}

lace_status lace_learner_rescale(lace_learner *learner, lace_feed *feed) {
    rescaling all = {learner};
    const lace_status status = rescale(&all, feed);
    lace_free(all.factors);
    lace_free(all.pinned);
    return lace_engine_finish(learner->engine, feed, status);
}
