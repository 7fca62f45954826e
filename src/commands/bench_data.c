#include "commands/bench_data.h"

#include "backend/view.h"
#include "commands/resolve.h"
#include "data/encoders/cloud_encoder.h"

/* Copies a batch's rows after those so far, its samples renumbered to follow theirs. */
static lace_status append_batch(lace_bench_data *bench, const lace_batch *part) {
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

static lace_status keep_inputs(lace_bench_data *bench, const lace_batch *part) {
    if (bench->batch.samples > part->samples)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "a network of several inputs is timed on one file");
    lace_view *views = NULL;
    LACE_TAKE(&bench->inputs, views, part->view_count);
    for (int32_t i = 0; i < part->view_count; i++) {
        const lace_view *view = &part->views[i];
        const size_t bytes = (size_t)lace_view_bytes(view), name_bytes = strlen(view->name) + 1;
        char *copy = NULL;
        LACE_TAKE(&bench->inputs, copy, (int64_t)(bytes + name_bytes));
        views[i] = *view;
        views[i].data = memcpy(copy, view->data, bytes);
        views[i].name = memcpy(copy + bytes, view->name, name_bytes);
    }
    bench->batch.views = views;
    bench->batch.view_count = part->view_count;
    return LACE_OK;
}

static lace_status append_points(lace_bench_data *bench, const lace_shape *shape) {
    const lace_view given[LACE_MOST_POINT_VIEWS] = {
        {"xyz", (void *)shape->xyz, LACE_ARRAY_FLOAT64, .columns = 3},
        {"intensity", (void *)shape->intensity, .columns = 1},
        {"color", (void *)shape->colors, .columns = 3},
        {"normal", (void *)shape->normals, .columns = 3},
        {"returns", (void *)shape->returns, .columns = 2}};
    lace_batch *raw = &bench->raw;
    int32_t count = 0;
    for (const lace_view *view = given; view < given + LACE_MOST_POINT_VIEWS; view++)
        if (view->data)
            bench->raw_views[count++] = (lace_view){view->name, .columns = view->columns};
    raw->view_count = !raw->samples++ || count == raw->view_count ? count : 0;
    for (int64_t point = 0; point < shape->points; point++)
        for (const lace_view *view = given; view < given + LACE_MOST_POINT_VIEWS; view++)
            for (int32_t c = 0; view->data && c < view->columns; c++)
                lace_buffer_append(&bench->points, &(float){(float)lace_view_at(view, point, c)},
                                   sizeof(float));
    const int64_t *ends = (const void *)bench->offsets.data;
    lace_buffer_append(&bench->offsets, &(int64_t){ends[raw->samples - 1] + shape->points},
                       sizeof(int64_t));
    LACE_TRY(bench->points.status);
    return bench->offsets.status;
}

static lace_status append_clouds(lace_bench_data *bench, const lace_source *source, int32_t count) {
    lace_pool scratch = {0};
    lace_status status = LACE_OK;
    for (int32_t i = 0; status == LACE_OK && i < count; i++) {
        lace_raw raw;
        lace_pool_reset(&scratch);
        status = lace_source_get(source, i, &scratch, &raw);
        if (status == LACE_OK) status = append_points(bench, &raw.shape);
    }
    lace_pool_free(&scratch);
    return status;
}

/* A file of many samples gives its first batch. */
static lace_status append_samples(lace_bench_data *bench, const lace_dataset *data) {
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
        if (status == LACE_OK && filled.batch.view_count)
            status = keep_inputs(bench, &filled.batch);
        else if (status == LACE_OK && lace_encodes_clouds(data->encoder))
            status = append_clouds(bench, data->source, count);
        if (status != LACE_OK) lace_error_prefix("%s", data->source->path);
    }
    lace_batcher_free(batcher);
    lace_free(indices);
    return status;
}

/* The first file settles what the network leaves to its data. */
static lace_status append_file(lace_bench_data *bench, const char *path, lace_dataset *data) {
    if (bench->model) {
        LACE_TRY(lace_dataset_open_for(&bench->job->reading, path, bench->model, data));
    } else {
        LACE_TRY(lace_blueprint_resolve(bench->job, &bench->blueprint, path, false, data));
        bench->model = lace_model_retain(data->model);
        LACE_TRY(lace_train_settings_read(bench->model, &bench->settings));
    }
    return append_samples(bench, data);
}

static void point_views(lace_bench_data *bench) {
    lace_batch *raw = &bench->raw;
    lace_view *views = bench->raw_views;
    int64_t stride = 0;
    raw->size = sizeof *raw;
    raw->views = views;
    raw->offsets = (const void *)bench->offsets.data;
    for (int32_t i = 0; i < raw->view_count; stride += lace_view_row_bytes(&views[i++]))
        views[i].data = bench->points.data + stride;
    for (int32_t i = 0; i < raw->view_count; i++) {
        views[i].rows = raw->offsets[raw->samples];
        views[i].stride = stride;
    }
}

lace_status lace_bench_data_load(lace_bench_data *bench, const char *network,
                                 const char *const *files) {
    LACE_TRY(lace_blueprint_open(bench->job, network, &bench->blueprint));
    lace_buffer_append(&bench->offsets, &(int64_t){0}, sizeof(int64_t));
    LACE_TRY(bench->offsets.status);
    for (; *files; files++) {
        lace_dataset data = {0};
        const lace_status status = append_file(bench, *files, &data);
        lace_dataset_free(&data);
        LACE_TRY(status);
    }
    point_views(bench);
    return LACE_OK;
}

void lace_bench_data_free(lace_bench_data *bench) {
    lace_buffer_free(&bench->places);
    lace_buffer_free(&bench->features);
    lace_pool_free(&bench->inputs);
    lace_buffer_free(&bench->points);
    lace_buffer_free(&bench->offsets);
    lace_model_free(bench->model);
    lace_blueprint_free(&bench->blueprint);
}
