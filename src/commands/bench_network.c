/* Timing a whole network on one batch, with its maps built in every call. */
#include "commands/bench.h"

#include "commands/facts.h"
#include "commands/resolve.h"
#include "train/learner.h"

#include <string.h>

typedef struct network_bench {
    lace_job *job;
    const lace_bench_options *options;
    lace_blueprint blueprint;
    lace_model *model;
    lace_train_settings settings;

    lace_batch batch;
    lace_pool resident; /* for a copy of it on the device */
    lace_buffer places, features;
    int32_t *labels;

    lace_engine *engine;
    lace_learner *learner;
    lace_feed *feed;
} network_bench;

/* Copies a batch's rows after those so far, its samples renumbered to follow theirs. */
static lace_status append_batch(network_bench *bench, const lace_batch *part) {
    lace_batch *batch = &bench->batch;
    const int64_t width = 1 + part->dims, first = batch->coord_rows;
    if (batch->samples && (!batch->coords != !part->coords || !batch->points != !part->points))
        return LACE_FAIL(LACE_ERROR_DATA, "cannot share a batch with the files before it");
    if (part->coords)
        lace_buffer_append(&bench->places, part->coords,
                           part->coord_rows * width * sizeof(int32_t));
    if (part->points)
        lace_buffer_append(&bench->places, part->points, part->coord_rows * width * sizeof(double));
    lace_buffer_append(&bench->features, part->features,
                       part->feature_rows * part->channels * sizeof(float));
    LACE_TRY(bench->places.status);
    LACE_TRY(bench->features.status);

    int32_t *coords = part->coords ? (void *)bench->places.data : NULL;
    double *points = part->points ? (void *)bench->places.data : NULL;
    for (int64_t row = first; row < first + part->coord_rows; row++) {
        if (coords) coords[row * width] += batch->samples;
        if (points) points[row * width] += batch->samples;
    }
    *batch = (lace_batch){.size = sizeof *batch,
                          .samples = batch->samples + part->samples,
                          .dims = part->dims,
                          .channels = part->channels,
                          .coord_rows = first + part->coord_rows,
                          .coords = coords,
                          .points = points,
                          .voxel = part->voxel,
                          .feature_rows = batch->feature_rows + part->feature_rows,
                          .features = (void *)bench->features.data};
    return LACE_OK;
}

/* A file of many samples gives its first batch. */
static lace_status append_samples(network_bench *bench, const lace_dataset *data) {
    const int32_t count = (int32_t)LACE_MIN(data->source->count, bench->settings.batch_size);
    int64_t *indices = NULL;
    LACE_NEW(indices, count);
    for (int32_t i = 0; i < count; i++) indices[i] = i;
    const lace_batch_request request = {indices, count};
    lace_batcher *batcher = NULL;
    lace_filled_batch filled;
    lace_status status = lace_dataset_batcher(data, bench->job->compute.threads, &batcher);
    if (status == LACE_OK) status = lace_batcher_fill(batcher, &request, &filled);
    if (status == LACE_OK) {
        status = append_batch(bench, &filled.batch);
        if (status != LACE_OK) lace_error_prefix("%s", data->source->path);
    }
    lace_batcher_free(batcher);
    lace_free(indices);
    return status;
}

/* The first file settles what the network leaves to its data. */
static lace_status append_file(network_bench *bench, const char *path, lace_dataset *data) {
    if (bench->model) {
        LACE_TRY(lace_dataset_open_for(&bench->job->reading, path, bench->model, data));
    } else {
        LACE_TRY(lace_blueprint_resolve(bench->job, &bench->blueprint, path, false, data));
        bench->model = lace_model_retain(data->model);
        LACE_TRY(lace_train_settings_read(bench->model, &bench->settings));
    }
    return append_samples(bench, data);
}

/* The work of a step does not depend on the labels, so the data need have none. */
static lace_status invent_labels(network_bench *bench) {
    const lace_model_info *info = lace_model_describe(bench->model);
    lace_batch *batch = &bench->batch;
    batch->label_rows = info->per_sample ? batch->samples : batch->feature_rows;
    LACE_NEW(bench->labels, batch->label_rows);
    for (int64_t row = 0; row < batch->label_rows; row++)
        bench->labels[row] = (int32_t)(row % lace_class_count(info->outputs));
    batch->labels = bench->labels;
    return LACE_OK;
}

static lace_status forward(void *context, int64_t call) {
    (void)call;
    const network_bench *bench = context;
    return lace_engine_predict(bench->engine, bench->feed, NULL);
}

static lace_status infer(void *context, int64_t call) {
    const network_bench *bench = context;
    const lace_pass pass = {.layer = LACE_LAST_LAYER};
    LACE_TRY(lace_feed_prepare(bench->feed, &bench->batch, &pass));
    return forward(context, call);
}

static lace_status upload(network_bench *bench, const lace_buffer *from, const void **copy) {
    lace_device *device = lace_engine_device(bench->engine);
    char *memory = NULL;
    bench->resident.allocator = device->memory.allocator;
    LACE_TAKE(&bench->resident, memory, (int64_t)from->size);
    *copy = memory;
    return device->backend->upload(device, memory, from->data, from->size);
}

/* Times a task again with the batch on the GPU from the start, as other libraries are timed. */
static lace_status time_on_device(network_bench *bench, const lace_stopwatch *watch,
                                  const char *key, lace_timed_task *task) {
    if (watch->device->backend->on_host) return LACE_OK;
    const lace_batch on_host = bench->batch;
    const void *places = NULL, *features = NULL;
    lace_pool_reset(&bench->resident);
    LACE_TRY(upload(bench, &bench->places, &places));
    LACE_TRY(upload(bench, &bench->features, &features));
    LACE_TRY(watch->device->backend->wait(watch->device));
    bench->batch.features = features;
    if (on_host.coords) bench->batch.coords = places;
    if (on_host.points) bench->batch.points = places;
    lace_feed_set_on_device(bench->feed, true);
    LACE_TRY(lace_stopwatch_put(watch, key, task));
    lace_feed_set_on_device(bench->feed, false);
    bench->batch = on_host;
    return LACE_OK;
}

/* At a rate of 0 the optimiser does all its work, and cannot diverge on the invented labels. */
static lace_status train(void *context, int64_t call) {
    const network_bench *bench = context;
    LACE_TRY(lace_learner_prepare(bench->learner, bench->feed, &bench->batch, call));
    return lace_learner_step(bench->learner, bench->feed, 0);
}

static lace_status put_memory(const network_bench *bench, const char *key) {
    return lace_put_count(bench->job->result, key, (int64_t)lace_feed_peak_bytes(bench->feed));
}

static lace_status time_inference(network_bench *bench, const lace_stopwatch *watch) {
    LACE_TRY(lace_stopwatch_put(watch, "inference_ms", infer));
    LACE_TRY(time_on_device(bench, watch, "inference_on_device_ms", infer));
    LACE_TRY(lace_stopwatch_put(watch, "forward_ms", forward));
    return put_memory(bench, "inference_peak_bytes");
}

static lace_status time_training(network_bench *bench, const lace_stopwatch *watch) {
    lace_tally tally;
    LACE_TRY(invent_labels(bench));
    LACE_TRY(lace_learner_create(bench->engine, &bench->learner));
    LACE_TRY(lace_stopwatch_put(watch, "step_ms", train));
    LACE_TRY(time_on_device(bench, watch, "step_on_device_ms", train));
    LACE_TRY(lace_learner_tally(bench->learner, &tally));
    return put_memory(bench, "step_peak_bytes");
}

static lace_status measure(network_bench *bench) {
    const char *only = bench->options->only;
    const bool infers = !only || !strcmp(only, "inference");
    const bool trains = !only || !strcmp(only, "training");
    if (!infers && !trains)
        return LACE_FAIL(LACE_ERROR_ARGUMENT,
                         "only \"inference\" or \"training\" can be timed, not \"%.40s\"", only);
    json_t *result = bench->job->result;
    LACE_TRY(lace_blueprint_open(bench->job, bench->options->network, &bench->blueprint));
    for (const char *const *file = bench->options->files; *file; file++) {
        lace_dataset data = {0};
        const lace_status status = append_file(bench, *file, &data);
        lace_dataset_free(&data);
        LACE_TRY(status);
    }
    LACE_TRY(lace_engine_create(bench->model, &bench->job->compute, &bench->engine));
    LACE_TRY(lace_feed_create(bench->engine, &bench->feed));
    lace_feed_costs costs;
    LACE_TRY(lace_feed_prepare(bench->feed, &bench->batch, &(lace_pass){.layer = LACE_LAST_LAYER}));
    LACE_TRY(lace_feed_measure(bench->feed, &costs));
    LACE_TRY(lace_put_count(result, "samples", bench->batch.samples));
    LACE_TRY(lace_put_count(result, "rows", bench->batch.feature_rows));
    LACE_TRY(lace_put_count(result, "parameters", lace_learnt_parameters(bench->model)));
    LACE_TRY(lace_put_figure(result, "multiply_adds", costs.multiply_adds));

    lace_device *device = lace_engine_device(bench->engine);
    const lace_stopwatch watch = {bench->job, device, bench->options->repeat, 1, bench};
    if (infers) LACE_TRY(time_inference(bench, &watch));
    if (trains) LACE_TRY(time_training(bench, &watch));
    return lace_put_device(result, device);
}

lace_status lace_bench_network(lace_job *job, const lace_bench_options *options) {
    network_bench bench = {.job = job, .options = options};
    const lace_status status = measure(&bench);
    lace_feed_free(bench.feed);
    lace_learner_free(bench.learner);
    lace_pool_free(&bench.resident);
    lace_engine_free(bench.engine);
    lace_free(bench.labels);
    lace_buffer_free(&bench.places);
    lace_buffer_free(&bench.features);
    lace_model_free(bench.model);
    lace_blueprint_free(&bench.blueprint);
    return status;
}
