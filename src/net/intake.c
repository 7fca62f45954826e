/* Checking a caller's batch and finding its sites. */
#include "net/execution.h"

#include <string.h>

/* A dense batch runs sparsely below these shares of occupied sites. Maps cost the same at any
 * width, so narrow layers repay them later, and tiny batches never. */
static const double SPARSE_WHEN_WIDE = 0.25, SPARSE_WHEN_NARROW = 0.03;
enum { WIDE = 32, FEWEST_SITES = 2048 };

static lace_status check_sizes(const lace_model_info *info, const lace_batch *batch) {
    if (batch->dims != info->field.dims)
        return LACE_FAIL(LACE_ERROR_DATA, "the data has %d dimensions, but the network takes %d",
                         batch->dims, info->field.dims);
    if (batch->channels != info->channels)
        return LACE_FAIL(LACE_ERROR_DATA, "the data has %d channels, but the network takes %d",
                         batch->channels, info->channels);
    if (batch->samples < 0 || batch->feature_rows < 0 || batch->feature_rows >= INT32_MAX)
        return LACE_FAIL(LACE_ERROR_ARGUMENT,
                         "a batch cannot have %d samples and %lld rows; the limit is 2^31 - 2",
                         batch->samples, (long long)batch->feature_rows);
    if (batch->feature_rows > 0 && !batch->features)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "the batch has rows but no features");
    if (batch->coords && batch->points)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "give a batch coords or points, not both");
    if (batch->points && !(batch->voxel > 0 && isfinite(batch->voxel)))
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "points need a voxel size above 0, not %g",
                         batch->voxel);
    if (!batch->coords && !batch->points && batch->coord_rows)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "the batch has coordinate rows but no coordinates");
    if ((batch->coords || batch->points) && batch->coord_rows != batch->feature_rows)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "the batch has %lld coordinate rows but %lld feature rows",
                         (long long)batch->coord_rows, (long long)batch->feature_rows);
    return LACE_OK;
}

/* Column 0 is the sample's index. */
static lace_status refuse_place(const lace_field *field, const lace_batch *batch, int64_t row,
                                int column, double value) {
    if (column == 0)
        return LACE_FAIL(LACE_ERROR_DATA, "row %lld belongs to sample %.10g, but the batch has %d",
                         (long long)row, value, batch->samples);
    if (!field->bounded)
        return LACE_FAIL(LACE_ERROR_DATA, "row %lld has coordinate %.10g on axis %d, outside int32",
                         (long long)row, value, column - 1);
    return LACE_FAIL(LACE_ERROR_DATA,
                     "row %lld has coordinate %.10g on axis %d, outside the field of %s",
                     (long long)row, value, column - 1, lace_field_name(field).text);
}

/* Whether all points are well inside their bounds, found without a division or a branch. */
static bool points_clearly_fit(const lace_batch *batch, const double *low, const double *high) {
    const int width = 1 + batch->dims;
    const double shrunk = batch->voxel * (1 - 1e-9);
    double from[1 + LACE_MAX_DIMS] = {low[0]}, to[1 + LACE_MAX_DIMS] = {high[0]};
    for (int column = 1; column < width; column++) {
        from[column] = low[column] * shrunk;
        to[column] = high[column] * shrunk;
    }
    bool fit = isnormal(shrunk) && isfinite(shrunk * INT32_MIN);
    for (const double *row = batch->points; row < batch->points + batch->coord_rows * width;
         row += width)
        for (int column = 0; column < width; column++)
            fit &= (row[column] >= from[column]) & (row[column] < to[column]);
    return fit;
}

static lace_status check_places(const lace_field *field, const lace_batch *batch) {
    const int width = 1 + field->dims;
    double low[1 + LACE_MAX_DIMS] = {0}, high[1 + LACE_MAX_DIMS] = {batch->samples};
    for (int axis = 0; axis < field->dims; axis++) {
        low[1 + axis] = field->bounded ? 0 : INT32_MIN;
        high[1 + axis] = field->bounded ? field->size[axis] : INT32_MAX + 1.0;
    }
    if (batch->points && points_clearly_fit(batch, low, high)) return LACE_OK;
    const int checked = batch->points || field->bounded ? width : 1;
    for (int64_t row = 0; row < batch->coord_rows; row++)
        for (int column = 0; column < checked; column++) {
            const int64_t at = row * width + column;
            const double value = batch->coords ? batch->coords[at]
                                 : column      ? batch->points[at] / batch->voxel
                                               : batch->points[at];
            if (!(value >= low[column] && value < high[column]))
                return refuse_place(field, batch, row, column, floor(value));
        }
    return LACE_OK;
}

lace_status lace_batch_check(const lace_model_info *info, const lace_batch *batch) {
    LACE_TRY(check_sizes(info, batch));
    return check_places(&info->field, batch);
}

/* Gives memory that the device can read while the feed is being prepared. */
static lace_status lend(lace_feed *feed, const void *memory, int64_t count, size_t item_bytes,
                        const void **lent) {
    *lent = memory;
    if (feed->on_device || feed->device.backend->on_host) return LACE_OK;
    return lace_feed_upload(feed, memory, count, item_bytes, lent);
}

static lace_status take_sites(lace_feed *feed, const lace_batch *batch, lace_intake *intake) {
    lace_device *device = &feed->device;
    const int64_t rows = batch->coord_rows, values = rows * (1 + batch->dims);
    const void *coords = NULL, *points = NULL;
    if (batch->points) {
        int32_t *voxels = NULL;
        LACE_TRY(lend(feed, batch->points, values, sizeof(double), &points));
        LACE_TAKE(&device->memory, voxels, values);
        LACE_TRY(
            device->backend->voxelize(device, points, rows, batch->dims, batch->voxel, voxels));
        if (points != batch->points) lace_pool_give(&device->memory, points);
        coords = voxels;
    } else {
        LACE_TRY(lend(feed, batch->coords, values, sizeof(int32_t), &coords));
    }
    LACE_TRY(lace_geometry_intake(&feed->geometry, &feed->engine->model->info.field, coords, rows,
                                  &feed->placements[0].sites, &feed->merge));
    *intake = (lace_intake){.rows = rows, .merged = true};
    return lend(feed, batch->features, rows * batch->channels, sizeof(float),
                (const void **)&intake->features);
}

static bool is_occupied(const lace_batch *batch, int64_t row) {
    const float *features = batch->features + row * batch->channels;
    for (int32_t channel = 0; channel < batch->channels; channel++)
        if (features[channel] != 0) return true;
    return false;
}

/* How many rows of a dense batch are not zero, if they are few enough to leave the rest out. */
static bool worth_thinning(const lace_feed *feed, const lace_batch *batch, int32_t widest,
                           int64_t *occupied) {
    if (!feed->geometry.may_fill || feed->on_device || !widest ||
        batch->feature_rows < FEWEST_SITES)
        return false;
    const double share = widest >= WIDE ? SPARSE_WHEN_WIDE : SPARSE_WHEN_NARROW;
    const int64_t most = (int64_t)(share * (double)batch->feature_rows);
    *occupied = 0;
    for (int64_t row = 0; row < batch->feature_rows && *occupied <= most; row++)
        *occupied += is_occupied(batch, row);
    return *occupied <= most;
}

static lace_status take_occupied(lace_feed *feed, const lace_batch *dense, int64_t occupied,
                                 lace_intake *intake) {
    const lace_field *field = &feed->row_sites->field;
    int32_t *coords = NULL;
    float *features = NULL;
    LACE_TAKE(&feed->device.host, coords, occupied * (1 + field->dims));
    LACE_TAKE(&feed->device.host, features, occupied * dense->channels);
    lace_batch sparse = *dense;
    sparse.coords = coords;
    sparse.features = features;
    sparse.coord_rows = sparse.feature_rows = occupied;
    for (int64_t row = 0; row < dense->feature_rows; row++) {
        if (!is_occupied(dense, row)) continue;
        int32_t rest = (int32_t)row;
        for (int axis = field->dims - 1; axis >= 0; rest /= field->size[axis--])
            coords[1 + axis] = rest % field->size[axis];
        coords[0] = rest;
        memcpy(features, dense->features + row * dense->channels,
               (size_t)dense->channels * sizeof(float));
        coords += 1 + field->dims;
        features += dense->channels;
    }
    return take_sites(feed, &sparse, intake);
}

static lace_status take_dense(lace_feed *feed, const lace_batch *batch, int32_t widest,
                              lace_intake *intake) {
    const lace_field *field = &feed->engine->model->info.field;
    if ((double)lace_field_volume(field) * batch->samples != (double)batch->feature_rows)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "a batch without coordinates needs a row for each site of its %d samples "
                         "in a field %s%s, but it has %lld rows",
                         batch->samples, field->bounded ? "of " : "", lace_field_name(field).text,
                         (long long)batch->feature_rows);
    LACE_TRY(lace_geometry_full(&feed->geometry, field, &feed->row_sites));
    int64_t occupied = 0;
    if (worth_thinning(feed, batch, widest, &occupied))
        return take_occupied(feed, batch, occupied, intake);
    feed->placements[0].sites = feed->row_sites;
    *intake = (lace_intake){.rows = batch->feature_rows};
    return lend(feed, batch->features, batch->feature_rows * batch->channels, sizeof(float),
                (const void **)&intake->features);
}

lace_status lace_feed_take_in(lace_feed *feed, const lace_batch *batch, lace_intake *intake) {
    const lace_model_info *info = &feed->engine->model->info;
    LACE_TRY(check_sizes(info, batch));
    int32_t widest = 0;
    feed->geometry.may_fill = lace_pass_ignores_activity(feed, &widest);
    feed->placements[0].channels = lace_all_channels(info->channels);
    feed->merged = batch->coords || batch->points || batch->feature_rows == 0;
    if (!feed->merged) return take_dense(feed, batch, widest, intake);
    if (!feed->on_device) LACE_TRY(check_places(&info->field, batch));
    LACE_TRY(take_sites(feed, batch, intake));
    feed->row_sites = feed->placements[0].sites;
    return LACE_OK;
}
