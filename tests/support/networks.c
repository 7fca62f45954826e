#include "support/networks.h"

#include "backend/backend.h"
#include "base/random.h"

static char *with_double_quotes(const char *json) {
    char *text = lace_copy_text(json, strlen(json));
    for (char *c = text; *c; c++)
        if (*c == '\'') *c = '"';
    return text;
}

lace_status create_model(const char *json, lace_model **model) {
    char *text = with_double_quotes(json);
    const lace_status status = lace_model_create(text, 1, model);
    lace_free(text);
    return status;
}

lace_model *random_model(const char *json) {
    lace_model *model = NULL;
    assert_ok(create_model(json, &model));
    lace_random random = {2};
    for (int32_t i = 0; i < lace_model_describe(model)->tensor_count; i++) {
        const lace_tensor_info *tensor = lace_model_tensor_at(model, i);
        float *values = lace_model_values(model) + tensor->offset;
        for (int64_t at = 0; tensor->rank == 1 && at < tensor->count; at++)
            values[at] += (float)lace_random_between(&random, -0.2, 0.2);
    }
    return model;
}

lace_model *with_training(const lace_model *model, const char *train) {
    char *text = with_double_quotes(train);
    json_t *network = json_deep_copy(lace_model_json(model));
    assert_ok(lace_json_set(network, "train", json_loads(text, 0, NULL)));
    lace_model *copy = NULL;
    assert_ok(lace_model_build(network, NULL, &copy));
    assert_ok(lace_model_copy_layers(copy, model, lace_model_describe(model)->layer_count));
    json_decref(network);
    lace_free(text);
    return copy;
}

lace_batch random_batch(const lace_model *model, int32_t samples, int32_t rows_each,
                        uint64_t seed) {
    enum { OPEN_FIELD = 8 };
    const lace_model_info *info = lace_model_describe(model);
    const lace_field *field = &info->field;
    const int64_t rows = (int64_t)(samples - 1) * rows_each;
    const int64_t label_rows = info->per_sample ? samples : rows;
    int32_t *coords = lace_alloc(rows * (1 + field->dims), sizeof *coords);
    float *features = lace_alloc(rows * info->channels, sizeof *features);
    int32_t *labels = lace_alloc(label_rows, sizeof *labels);
    lace_random random = {seed};
    for (int64_t row = 0; row < rows; row++) {
        int32_t *site = coords + row * (1 + field->dims);
        site[0] = (int32_t)(row / rows_each);
        for (int axis = 0; axis < field->dims; axis++)
            site[1 + axis] =
                (int32_t)(field->bounded ? lace_random_below(&random, field->size[axis])
                                         : lace_random_below(&random, OPEN_FIELD) - 3);
    }
    for (int64_t i = 0; i < rows * info->channels; i++)
        features[i] = (float)lace_random_normal(&random);
    for (int64_t i = 0; i < label_rows; i++)
        labels[i] = (int32_t)lace_random_below(&random, LACE_MAX(info->outputs, 2));
    return (lace_batch){.size = sizeof(lace_batch),
                        .samples = samples,
                        .dims = field->dims,
                        .channels = info->channels,
                        .coord_rows = rows,
                        .coords = coords,
                        .feature_rows = rows,
                        .features = features,
                        .label_rows = label_rows,
                        .labels = labels};
}

void free_batch(lace_batch *batch) {
    lace_free((void *)batch->coords);
    lace_free((void *)batch->features);
    lace_free((void *)batch->labels);
}

lace_compute compute_on(lace_device_kind device, int32_t threads) {
    return (lace_compute){sizeof(lace_compute), device, LACE_PRECISION_FP32, threads, .seed = 7};
}

void need_gpu(void) {
    const lace_compute compute = compute_on(LACE_DEVICE_CUDA, 1);
    lace_device device;
    if (lace_device_open(&compute, &device) != LACE_OK) {
        print_message("skipped: %s\n", lace_last_error());
        skip();
    }
    lace_device_close(&device);
}

lace_model *trained(const lace_model *model, lace_compute compute, const lace_batch *batch,
                    int steps, double *loss) {
    lace_trainer *trainer = NULL;
    lace_model *result = NULL;
    assert_ok(lace_trainer_create(model, &compute, steps, steps, &trainer));
    for (int step = 0; step < steps; step++) assert_ok(lace_trainer_step(trainer, batch, loss));
    assert_ok(lace_trainer_model(trainer, &result));
    lace_trainer_free(trainer);
    return result;
}

float *predicted(const lace_model *model, lace_compute compute, const lace_batch *batch,
                 int64_t *count) {
    lace_session *session = NULL;
    lace_output output = {.size = sizeof output};
    assert_ok(lace_session_create(model, &compute, &session));
    assert_ok(lace_session_predict(session, batch, &output));
    *count = output.rows * output.channels;
    float *values = lace_alloc(*count, sizeof *values);
    memcpy(values, output.values, (size_t)*count * sizeof *values);
    lace_session_free(session);
    return values;
}

static double distance_from(const float *origin, const float *found, const float *expected,
                            int64_t count) {
    double error = 0, length = 0;
    for (int64_t i = 0; i < count; i++) {
        error += pow((double)found[i] - expected[i], 2);
        length += pow((double)expected[i] - (origin ? origin[i] : 0), 2);
    }
    const double distance = sqrt(error / length);
    return isnan(distance) ? INFINITY : distance;
}

double relative_distance(const float *found, const float *expected, int64_t count) {
    return distance_from(NULL, found, expected, count);
}

double update_distance(const lace_model *before, const lace_model *found,
                       const lace_model *expected) {
    return distance_from(lace_model_values(before), lace_model_values(found),
                         lace_model_values(expected), lace_model_describe(before)->value_count);
}
