/* Bringing an output back to the host, in the rows that the caller expects. */
#include "net/execution.h"

#include <string.h>

lace_status lace_engine_download(lace_engine *engine, lace_matrix x, const int32_t *index,
                                 int64_t rows) {
    lace_device *device = &engine->device;
    const int64_t count = rows * x.channels;
    LACE_RESERVE(engine->host_output, engine->host_capacity, count);
    if (device->backend->on_host)
        return device->backend->export_rows(device, x, index, rows, engine->host_output);
    float *values = NULL;
    LACE_TAKE(&device->memory, values, count);
    LACE_TRY(device->backend->export_rows(device, x, index, rows, values));
    LACE_TRY(device->backend->download(device, engine->host_output, values,
                                       (size_t)count * sizeof *values));
    lace_pool_give(&device->memory, values);
    return LACE_OK;
}

/* The row of a site among sorted [count, width] coordinates, or `count` if it is not there. */
static int64_t find_site(const int32_t *coords, int64_t count, int width, const double *site) {
    int64_t low = 0, high = count;
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        int column = 0;
        while (column < width && coords[middle * width + column] == site[column]) column++;
        if (column == width) return middle;
        if (coords[middle * width + column] < site[column])
            low = middle + 1;
        else
            high = middle;
    }
    return count;
}

static lace_status download_coords(lace_device *device, const lace_sites *sites, int32_t **coords) {
    LACE_TAKE(&device->host, *coords, sites->count * (1 + sites->field.dims));
    return lace_sites_download(device, sites, *coords);
}

/* Gives each input row the output site that it lies in. Few networks end on another grid than
 * they began, so this is done on the host. */
static lace_status download_by_cover(lace_engine *engine, const lace_feed *feed,
                                     const lace_tensor *output) {
    lace_device *device = &engine->device;
    const int64_t rows = lace_feed_output_rows(feed), channels = output->values.channels;
    const int width = 1 + output->sites->field.dims;
    int32_t *own = NULL, *inputs = NULL, *site_of_row = NULL;
    float *values = NULL; /* with a last row of background, if only zeros */
    LACE_TRY(download_coords(device, output->sites, &own));
    LACE_TRY(download_coords(device, feed->row_sites, &inputs));
    LACE_TAKE(&device->host, site_of_row, rows);
    if (feed->merged)
        LACE_TRY(device->backend->download(device, site_of_row, feed->merge.site_of_row,
                                           (size_t)rows * sizeof *site_of_row));
    LACE_TAKE(&device->host, values, (output->sites->count + 1) * channels);
    LACE_TRY(lace_engine_download(engine, output->values, NULL, output->values.rows));
    memset(values + output->sites->count * channels, 0, (size_t)channels * sizeof *values);
    memcpy(values, engine->host_output, (size_t)(output->values.rows * channels) * sizeof *values);

    LACE_RESERVE(engine->host_output, engine->host_capacity, rows * channels);
    for (int64_t row = 0; row < rows; row++) {
        const int32_t *input = inputs + (feed->merged ? site_of_row[row] : row) * width;
        double site[1 + LACE_MAX_DIMS] = {input[0]};
        for (int axis = 0; axis < width - 1; axis++)
            site[1 + axis] = floor(input[1 + axis] / feed->wanted->form.spacing[axis]);
        memcpy(engine->host_output + row * channels,
               values + find_site(own, output->sites->count, width, site) * channels,
               (size_t)channels * sizeof *values);
    }
    return LACE_OK;
}

static lace_status predict(lace_engine *engine, lace_feed *feed, lace_output *output) {
    lace_run run = {0};
    lace_tensor *result = NULL;
    if (feed->pass.training)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "the batch was prepared for training");
    LACE_TRY(lace_engine_forward(engine, feed, NULL, &run, &result));
    if (!output) return LACE_OK;

    const int64_t rows = lace_feed_output_rows(feed);
    const bool by_merge = feed->output_rows == LACE_ROWS_BY_INPUT && feed->merged;
    LACE_TRY(feed->output_rows == LACE_ROWS_BY_COVER
                 ? download_by_cover(engine, feed, result)
                 : lace_engine_download(engine, result->values,
                                        by_merge ? feed->merge.site_of_row : NULL, rows));
    const lace_model *model = engine->model;
    if (!isnan(model->nan_output) && feed->wanted == lace_model_last(model))
        for (int64_t i = 0; i < rows * result->values.channels; i++)
            if (isnan(engine->host_output[i])) engine->host_output[i] = (float)model->nan_output;
    *output = (lace_output){sizeof *output, rows, result->values.channels, engine->host_output};
    return LACE_OK;
}

lace_status lace_engine_predict(lace_engine *engine, lace_feed *feed, lace_output *output) {
    return lace_engine_finish(engine, feed, predict(engine, feed, output));
}
