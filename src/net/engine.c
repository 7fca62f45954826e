/* An engine's life: its device, and its copy of the weights. */
#include "net/execution.h"

lace_status lace_engine_own_weights(lace_engine *engine) {
    const lace_model *model = engine->model;
    if (engine->weights != model->values) return LACE_OK;
    float *copy;
    LACE_TAKE(&engine->lasting, copy, model->info.value_count);
    engine->weights = copy;
    return engine->device.backend->upload(&engine->device, copy, model->values,
                                          (size_t)model->info.value_count * sizeof(float));
}

static lace_status upload_model(lace_engine *engine) {
    const lace_model *model = engine->model;
    lace_device *device = &engine->device;
    engine->weights = model->values;
    LACE_TAKE(&engine->lasting, engine->constants, model->constant_bytes);
    for (const lace_layer *layer = model->layers + 1; layer <= lace_model_last(model); layer++)
        if (layer->constants)
            LACE_TRY(device->backend->upload(device, engine->constants + layer->constant_offset,
                                             layer->constants, (size_t)layer->constant_bytes));
    return device->backend->on_host ? LACE_OK : lace_engine_own_weights(engine);
}

static lace_status start(lace_engine *engine, const lace_compute *given) {
    const lace_model *model = engine->model;
    lace_compute compute;
    LACE_TRY(lace_adopt_struct(&compute, sizeof compute, given, "lace_compute"));
    if (compute.precision == LACE_PRECISION_DEFAULT) compute.precision = model->precision;
    LACE_TRY(lace_device_open(&compute, &engine->device));
    engine->seed = compute.seed;
    engine->lasting.allocator = engine->weight_pool.allocator = engine->device.memory.allocator;

    int32_t most_inputs = 1;
    for (const lace_layer *layer = model->layers + 1; layer <= lace_model_last(model); layer++)
        most_inputs = LACE_MAX(most_inputs, layer->input_count);
    LACE_NEW(engine->inputs, most_inputs);
    LACE_NEW(engine->outputs, model->info.layer_count + 1);
    LACE_NEW(engine->filters, model->info.layer_count + 1);
    LACE_NEW(engine->filter_list, model->info.layer_count);
    return upload_model(engine);
}

lace_status lace_engine_create(const lace_model *model, const lace_compute *compute,
                               lace_engine **engine) {
    LACE_NEW(*engine, 1);
    (*engine)->model = lace_model_retain(model);
    const lace_status status = start(*engine, compute);
    if (status != LACE_OK) {
        lace_engine_free(*engine);
        *engine = NULL;
    }
    return status;
}

void lace_engine_free(lace_engine *engine) {
    if (!engine) return;
    lace_pool_free(&engine->lasting);
    lace_pool_free(&engine->weight_pool);
    lace_device_close(&engine->device);
    lace_model_free(engine->model);
    lace_free(engine->inputs);
    lace_free(engine->outputs);
    lace_free(engine->filters);
    lace_free(engine->filter_list);
    lace_free(engine->host_output);
    lace_free(engine);
}

lace_device *lace_engine_device(lace_engine *engine) { return &engine->device; }

lace_status lace_engine_model(lace_engine *engine, lace_model **model) {
    LACE_TRY(lace_model_build(engine->model->json, NULL, model));
    const lace_status status =
        engine->device.backend->download(&engine->device, (*model)->values, engine->weights,
                                         (size_t)(*model)->info.value_count * sizeof(float));
    if (status != LACE_OK) {
        lace_model_free(*model);
        *model = NULL;
    }
    return status;
}
