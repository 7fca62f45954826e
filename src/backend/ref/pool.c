/* Pools over windows and over samples: both reduce a list of rows of x into each row of y. */
#include "backend/ref/ref.h"

/* Row r of y reduces rows[first[r]] up to rows[first[r + 1]] of x. */
typedef struct row_groups {
    int64_t *first;
    int32_t *rows;
} row_groups;

/* Ends group `row` at position `end`. If it is empty, it gets the background where there is one. */
static int64_t close_group(row_groups *groups, int64_t row, int64_t end, int64_t background) {
    if (end == groups->first[row] && background >= 0) groups->rows[end++] = (int32_t)background;
    groups->first[row + 1] = end;
    return end;
}

static lace_status group_windows(lace_device *device, const lace_pooling *pooling,
                                 row_groups *groups) {
    const lace_map *map = pooling->map;
    const int64_t background = lace_ref_background(pooling->x, map->fine->count);
    int32_t *table;
    LACE_TAKE(&device->memory, groups->rows, pooling->y.rows * map->taps);
    LACE_TRY(lace_ref_take_table(device, map, &table));
    int64_t end = 0;
    for (int64_t row = 0; row < pooling->y.rows; row++) {
        for (int32_t tap = 0; row < map->coarse->count && tap < map->taps; tap++) {
            int64_t read = table[row * map->taps + tap];
            if (read == LACE_TAP_ABSENT) read = background;
            if (read >= 0) groups->rows[end++] = (int32_t)read;
        }
        end = close_group(groups, row, end, background);
    }
    lace_pool_give(&device->memory, table);
    return LACE_OK;
}

static lace_status group_samples(lace_device *device, const lace_pooling *pooling,
                                 row_groups *groups) {
    const lace_sites *sites = pooling->sites;
    const int64_t background = lace_ref_background(pooling->x, sites->count);
    int64_t *first;
    LACE_TAKE(&device->memory, groups->rows, sites->count + pooling->y.rows);
    LACE_TRY(lace_ref_take_sample_rows(device, sites, &first));
    int64_t end = 0;
    for (int64_t sample = 0; sample < pooling->y.rows; sample++) {
        if (sample < sites->samples)
            for (int64_t row = first[sample]; row < first[sample + 1]; row++)
                groups->rows[end++] = (int32_t)row;
        end = close_group(groups, sample, end, background);
    }
    lace_pool_give(&device->memory, first);
    return LACE_OK;
}

static lace_status take_groups(lace_device *device, const lace_pooling *pooling,
                               row_groups *groups) {
    LACE_TAKE(&device->memory, groups->first, pooling->y.rows + 1);
    groups->first[0] = 0;
    return pooling->map ? group_windows(device, pooling, groups)
                        : group_samples(device, pooling, groups);
}

static void give_groups(lace_device *device, const row_groups *groups) {
    lace_pool_give(&device->memory, groups->rows);
    lace_pool_give(&device->memory, groups->first);
}

/* The listed row that holds a channel's maximum, or -1 if the list is empty. */
static int32_t choose_row(lace_matrix x, const int32_t *rows, int64_t count, int32_t channel) {
    int32_t chosen = -1;
    float best = 0.0F;
    for (int64_t i = 0; i < count; i++) {
        const float value = lace_ref_row(x, rows[i])[channel];
        if (i == 0 || value > best || (isnan(value) && !isnan(best))) {
            chosen = rows[i];
            best = value;
        }
    }
    return chosen;
}

static double share_of(lace_reduction reduction, int64_t count) {
    return reduction == LACE_REDUCE_AVG && count > 0 ? 1.0 / (double)count : 1.0;
}

static void reduce_group(const lace_pooling *pooling, const int32_t *rows, int64_t count,
                         int64_t y_row) {
    float *y = lace_ref_row(pooling->y, y_row);
    for (int32_t c = 0; c < pooling->y.channels; c++) {
        if (pooling->reduction == LACE_REDUCE_MAX) {
            const int32_t chosen = choose_row(pooling->x, rows, count, c);
            y[c] = chosen >= 0 ? lace_ref_row(pooling->x, chosen)[c] : 0.0F;
            if (pooling->choice) pooling->choice[y_row * pooling->y.channels + c] = chosen;
        } else {
            double sum = 0.0;
            for (int64_t i = 0; i < count; i++) sum += lace_ref_row(pooling->x, rows[i])[c];
            y[c] = (float)(sum * share_of(pooling->reduction, count));
        }
    }
}

lace_status lace_ref_pool_forward(lace_device *device, const lace_pooling *pooling) {
    row_groups groups;
    LACE_TRY(take_groups(device, pooling, &groups));
    for (int64_t row = 0; row < pooling->y.rows; row++)
        reduce_group(pooling, groups.rows + groups.first[row],
                     groups.first[row + 1] - groups.first[row], row);
    give_groups(device, &groups);
    return LACE_OK;
}

static void spread_group(const lace_pooling *pooling, const int32_t *rows, int64_t count,
                         int64_t y_row, const float *dy, double *dx) {
    const int64_t channels = pooling->y.channels;
    for (int64_t c = 0; c < channels; c++) {
        if (pooling->reduction == LACE_REDUCE_MAX) {
            const int32_t chosen = pooling->choice[y_row * channels + c];
            if (chosen >= 0) dx[chosen * channels + c] += dy[c];
        } else {
            for (int64_t i = 0; i < count; i++)
                dx[rows[i] * channels + c] += dy[c] * share_of(pooling->reduction, count);
        }
    }
}

lace_status lace_ref_pool_backward(lace_device *device, const lace_pooling *pooling,
                                   const lace_gradients *gradients) {
    const int64_t count = pooling->x.rows * pooling->x.channels;
    row_groups groups;
    double *dx;
    LACE_TRY(take_groups(device, pooling, &groups));
    LACE_TRY(lace_ref_take_zeros(device, count, &dx));
    for (int64_t row = 0; row < pooling->y.rows; row++)
        spread_group(pooling, groups.rows + groups.first[row],
                     groups.first[row + 1] - groups.first[row], row,
                     lace_ref_row(gradients->dy, row), dx);
    lace_ref_store(gradients->dx.data, dx, count, gradients->accumulate);
    lace_pool_give(&device->memory, dx);
    give_groups(device, &groups);
    return LACE_OK;
}
