/* The public reader: a data set's samples as arrays, and as a network's batches. */
#include "lacenet/data.h"

#include "base/required.h"
#include "commands/resolve.h"

#include <string.h>

enum { MOST_ARRAYS = 10 };

struct lace_data {
    lace_job job;
    lace_blueprint blueprint;
    lace_dataset dataset;
    lace_batcher *batcher;

    /* The sample in hand. */
    lace_pool scratch;
    lace_raw raw;
    lace_array arrays[MOST_ARRAYS];
    int32_t array_count;
};

static lace_status open_data(lace_data *data, const lace_run_options *run,
                             const lace_data_options *given) {
    lace_job *job = &data->job;
    lace_dataset *dataset = &data->dataset;
    lace_data_options options;
    LACE_TRY(lace_job_begin(job, run));
    LACE_TRY(lace_adopt_struct(&options, sizeof options, given, "lace_data_options"));
    if (!options.network)
        return lace_dataset_open(&job->reading, options.path, NULL, options.training, dataset);
    LACE_TRY(lace_blueprint_open(job, options.network, &data->blueprint));
    LACE_TRY(
        lace_blueprint_resolve(job, &data->blueprint, options.path, options.training, dataset));
    if (dataset->source->labelling != LACE_UNLABELLED) LACE_TRY(lace_dataset_use_labels(dataset));
    return lace_dataset_batcher(dataset, job->compute.threads, &data->batcher);
}

lace_status lace_data_open(const lace_run_options *run, const lace_data_options *options,
                           lace_data **data) {
    LACE_REQUIRE(data);
    LACE_NEW(*data, 1);
    const lace_status status = open_data(*data, run, options);
    if (status != LACE_OK) {
        lace_data_free(*data);
        *data = NULL;
    }
    return status;
}

void lace_data_free(lace_data *data) {
    if (!data) return;
    lace_pool_free(&data->scratch);
    lace_batcher_free(data->batcher);
    lace_dataset_free(&data->dataset);
    lace_blueprint_free(&data->blueprint);
    json_decref(data->job.result);
    lace_free(data);
}

int64_t lace_data_count(const lace_data *data) { return data ? data->dataset.source->count : 0; }

const char *lace_data_class(const lace_data *data, int32_t label) {
    const lace_names *classes = data ? &data->dataset.source->classes : NULL;
    return classes && label >= 0 && label < classes->count ? classes->items[label] : NULL;
}

static lace_status check_network(const lace_data *data) {
    LACE_REQUIRE(data);
    if (data->batcher) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_ARGUMENT, "%s was opened without a network",
                     data->dataset.source->path);
}

lace_status lace_data_model(const lace_data *data, lace_model **model) {
    LACE_REQUIRE(model);
    *model = NULL;
    LACE_TRY(check_network(data));
    *model = lace_model_retain(data->dataset.model);
    return LACE_OK;
}

static void add(lace_data *data, lace_array array) {
    if (array.values) data->arrays[data->array_count++] = array;
}

static void add_shape(lace_data *data, const lace_shape *shape) {
    const int64_t points = shape->points;
    add(data, (lace_array){"points", LACE_ARRAY_FLOAT64, 2, {points, 3}, shape->xyz});
    add(data, (lace_array){"intensity", LACE_ARRAY_FLOAT32, 1, {points}, shape->intensity});
    add(data, (lace_array){"colors", LACE_ARRAY_FLOAT32, 2, {points, 3}, shape->colors});
    add(data, (lace_array){"normals", LACE_ARRAY_FLOAT32, 2, {points, 3}, shape->normals});
    add(data, (lace_array){"returns", LACE_ARRAY_FLOAT32, 2, {points, 2}, shape->returns});
    add(data, (lace_array){"labels", LACE_ARRAY_INT32, 1, {points}, shape->labels});
    if (shape->triangle_count == 0) return;
    add(data, (lace_array){
                  "triangles", LACE_ARRAY_INT32, 2, {shape->triangle_count, 3}, shape->triangles});
}

static void add_sites(lace_data *data, const lace_raw_sites *sites) {
    const int64_t rows = sites->rows;
    add(data, (lace_array){"coords", LACE_ARRAY_INT32, 2, {rows, sites->dims}, sites->coords});
    add(data,
        (lace_array){"features", LACE_ARRAY_FLOAT32, 2, {rows, sites->channels}, sites->features});
    add(data, (lace_array){"labels", LACE_ARRAY_INT32, 1, {rows}, sites->labels});
    add(data,
        (lace_array){"targets", LACE_ARRAY_FLOAT32, 1, {sites->target_count}, sites->targets});
}

static void add_strokes(lace_data *data, const lace_strokes *strokes) {
    const int32_t count = strokes->count, points = count ? strokes->first[count] : 0;
    add(data, (lace_array){"points", LACE_ARRAY_FLOAT32, 2, {points, 3}, strokes->points});
    add(data, (lace_array){"starts", LACE_ARRAY_INT32, 1, {count}, strokes->first});
}

static void add_image(lace_data *data, const lace_image *image) {
    lace_array pixels = {"pixels", LACE_ARRAY_UINT8, 0, .values = image->pixels};
    if (image->frames > 1) pixels.shape[pixels.rank++] = image->frames;
    pixels.shape[pixels.rank++] = image->height;
    pixels.shape[pixels.rank++] = image->width;
    pixels.shape[pixels.rank++] = image->channels;
    add(data, pixels);
}

static void add_event(lace_data *data, const lace_event *event) {
    add(data, (lace_array){"features", LACE_ARRAY_FLOAT32, 1, {event->value_count}, event->values});
    add(data,
        (lace_array){"targets", LACE_ARRAY_FLOAT32, 1, {event->target_count}, event->targets});
}

lace_status lace_data_sample(lace_data *data, int64_t index, const lace_array **arrays,
                             int32_t *count) {
    LACE_REQUIRE(data);
    LACE_REQUIRE(arrays);
    LACE_REQUIRE(count);
    const lace_source *source = data->dataset.source;
    lace_raw *raw = &data->raw;
    lace_pool_reset(&data->scratch);
    LACE_TRY(lace_source_get(source, index, &data->scratch, raw));

    data->array_count = 0;
    switch (raw->kind) {
    case LACE_RAW_SITES: add_sites(data, &raw->sites); break;
    case LACE_RAW_STROKES: add_strokes(data, &raw->strokes); break;
    case LACE_RAW_IMAGE: add_image(data, &raw->image); break;
    case LACE_RAW_EVENT: add_event(data, &raw->event); break;
    case LACE_RAW_MESH:
    case LACE_RAW_CLOUD: add_shape(data, &raw->shape); break;
    }
    if (source->labelling == LACE_LABEL_PER_SAMPLE)
        add(data, (lace_array){"label", LACE_ARRAY_INT32, .values = &raw->label});
    if (source->weighted)
        add(data, (lace_array){"weight", LACE_ARRAY_FLOAT32, .values = &raw->weight});
    *arrays = data->arrays;
    *count = data->array_count;
    return LACE_OK;
}

lace_status lace_data_batch(lace_data *data, const int64_t *indices, int32_t count,
                            const uint64_t *augment, lace_batch *batch) {
    LACE_TRY(check_network(data));
    LACE_REQUIRE(batch);
    if (count < 0) return LACE_FAIL(LACE_ERROR_ARGUMENT, "a batch cannot have %d samples", count);
    if (count > 0) LACE_REQUIRE(indices);
    lace_filled_batch filled;
    LACE_TRY(lace_adopt_struct(&filled.batch, sizeof filled.batch, batch, "lace_batch"));
    LACE_TRY(
        lace_batcher_fill(data->batcher, &(lace_batch_request){indices, count, augment}, &filled));
    filled.batch.size = LACE_MIN(batch->size, sizeof filled.batch);
    memcpy(batch, &filled.batch, filled.batch.size);
    return LACE_OK;
}
