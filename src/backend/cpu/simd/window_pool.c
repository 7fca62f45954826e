/* Pools over the windows of a map. A maximum's `choice` is the row of x that gave it, or -1. */
#include "backend/cpu/maps/map.h"
#include "backend/cpu/simd/slots.h"
#include "backend/cpu/simd/spans.h"

enum { TABLE_ENTRIES = 2048, BLOCK_FLOATS = 8192, MOST_PARTS = 256 };

typedef struct pool_job {
    const lace_pooling *pooling;
    const lace_gradients *gradients;
    const lace_window_lists *lists; /* NULL if the map goes by taps */
    int64_t channels;
    int64_t taps;       /* with lists, the pairs of the average window */
    int32_t background; /* x's row, or -1 */
    int threads;
    int64_t block_rows;
    lace_walk *walks;
    int32_t *tables; /* [threads, block_rows, taps] */

    /* Backward only. */
    float *shares; /* [coarse rows]: what an average gives each row that it counts */
    int64_t part_rows, part_stride;
    float *background_parts; /* [parts, part_stride] of the background's gradient */
} pool_job;

static lace_status begin_windows(lace_device *device, const lace_pooling *pooling, pool_job *job) {
    const lace_map *map = pooling->map;
    const lace_cpu_map *own = map->own;
    job->pooling = pooling;
    job->channels = pooling->x.channels;
    job->lists = own->windows.first ? &own->windows : NULL;
    job->taps = job->lists ? own->pair_count / (map->coarse->count + 1) + 1 : map->taps;
    job->background = pooling->x.rows > map->fine->count ? (int32_t)map->fine->count : -1;
    job->threads = lace_cpu_threads(device, pooling->y.rows * job->taps * (job->channels / 8 + 4));
    job->block_rows = LACE_MIN(TABLE_ENTRIES / job->taps, BLOCK_FLOATS / (job->channels + 1)) + 1;
    if (job->lists) return LACE_OK;
    LACE_TAKE(&device->memory, job->tables, job->threads * job->block_rows * job->taps);
    return lace_walks_take(device, map, false, job->threads, job->block_rows, &job->walks);
}

static void end_windows(lace_device *device, const pool_job *job) {
    lace_pool_give(&device->memory, job->walks);
    lace_pool_give(&device->memory, job->tables);
}

static int32_t *table_of(const pool_job *job, int64_t begin, int64_t end, int worker) {
    if (job->lists) return NULL;
    int32_t *table = job->tables + worker * job->block_rows * job->taps;
    lace_walk_table(&job->walks[worker], begin, end, table);
    return table;
}

/* Turns a row of the table into the rows of x that the window counts, and gives their number. */
LACE_KERNEL int64_t list_window(int32_t *window, int64_t taps, int32_t background) {
    int64_t count = 0;
    for (int64_t tap = 0; tap < taps; tap++) {
        const int32_t row = window[tap] == LACE_TAP_ABSENT ? background : window[tap];
        window[count] = row;
        count += row >= 0;
    }
    if (count > 0 || background < 0) return count;
    window[0] = background;
    return 1;
}

/* The rows of x that a window counts, and how many more times it counts the background. */
typedef struct counted {
    const int32_t *rows;
    int64_t count, repeats;
} counted;

/* `table` is that of the block which starts at row `begin`. */
LACE_KERNEL counted window_of(const pool_job *job, int32_t *table, int64_t begin, int64_t row) {
    const lace_window_lists *lists = job->lists;
    if (!lists) {
        int32_t *taps = table + (row - begin) * job->taps;
        return (counted){taps, list_window(taps, job->taps, job->background)};
    }
    const int64_t places = lists->first[row + 1] - lists->first[row];
    const int64_t absent = lists->absent ? lists->absent[row] : 1;
    return (counted){lists->rows + lists->first[row], places - !absent, LACE_MAX(absent - 1, 0)};
}

LACE_KERNEL float divisor_of(const pool_job *job, counted window) {
    if (job->pooling->reduction == LACE_REDUCE_SUM) return 1.0F;
    return (float)LACE_MAX(window.count + window.repeats, 1);
}

LACE_KERNEL void take_average(const pool_job *job, counted window, float *y) {
    const float *x = job->pooling->x.data;
    const int64_t channels = job->channels;
    const float divisor = divisor_of(job, window);
    for (int64_t column = 0; column < channels; column += LACE_LANES) {
        const int64_t left = channels - column;
        lace_vec sum = vec_zero();
        for (int64_t i = 0; i < window.count; i++)
            sum += vec_load_up_to(x + window.rows[i] * channels + column, left);
        if (window.repeats)
            sum += (float)window.repeats *
                   vec_load_up_to(x + job->background * channels + column, left);
        vec_store_up_to(y + column, sum / divisor, left);
    }
}

static void pool_block(void *context, int64_t begin, int64_t end, int worker) {
    const pool_job job = *(const pool_job *)context;
    const lace_pooling pooling = *job.pooling;
    int32_t *table = table_of(&job, begin, end, worker);
    for (int64_t row = begin; row < end; row++) {
        const counted window = window_of(&job, table, begin, row);
        float *y = (float *)pooling.y.data + row * job.channels;
        if (pooling.reduction != LACE_REDUCE_MAX)
            take_average(&job, window, y);
        else if (!pooling.choice)
            take_maximum(pooling.x.data, job.channels, window.rows, 0, window.count, y, NULL);
        else
            take_maximum(pooling.x.data, job.channels, window.rows, 0, window.count, y,
                         pooling.choice + row * job.channels);
    }
}

static lace_status forward(lace_device *device, const lace_pooling *pooling) {
    const int64_t rows = pooling->map->coarse->count;
    pool_job job = {0};
    LACE_TRY(begin_windows(device, pooling, &job));
    lace_parallel_for(job.threads, rows, job.block_rows, pool_block, &job);
    if (job.background >= 0)
        memcpy((float *)pooling->y.data + rows * job.channels,
               (const float *)pooling->x.data + job.background * job.channels,
               (size_t)job.channels * sizeof(float));
    end_windows(device, &job);
    return LACE_OK;
}

/* Adds to `sums` what coarse row `coarse` gives to row `fine` of x: `share` of its gradient, or
 * under a maximum all of it where that row was chosen. */
LACE_KERNEL void pass_back(const pool_job *job, int64_t coarse, int32_t fine, float share,
                           float *sums) {
    const int64_t channels = job->channels;
    const float *dy = (const float *)job->gradients->dy.data + coarse * channels;
    const int32_t *choices = job->shares ? NULL : job->pooling->choice + coarse * channels;
    pass_pooled(sums, dy, channels, choices, fine, share, true);
}

/* Sets an average's shares for some rows, and passes the background its own. */
static void share_block(const pool_job *job, int64_t begin, int64_t end, float *sums, int worker) {
    int32_t *table = table_of(job, begin, end, worker);
    for (int64_t row = begin; row < end; row++) {
        const counted window = window_of(job, table, begin, row);
        int64_t absent = window.repeats;
        for (int64_t i = 0; i < window.count; i++) absent += window.rows[i] == job->background;
        job->shares[row] = 1.0F / divisor_of(job, window);
        if (absent) pass_back(job, row, job->background, (float)absent * job->shares[row], sums);
    }
}

static void prepare_part(void *context, int64_t begin, int64_t end, int worker) {
    const pool_job *job = context;
    float *sums = job->background_parts + begin / job->part_rows * job->part_stride;
    memset(sums, 0, (size_t)job->channels * sizeof *sums);
    if (job->shares)
        for (int64_t row = begin; row < end; row += job->block_rows)
            share_block(job, row, LACE_MIN(row + job->block_rows, end), sums, worker);
    else
        for (int64_t row = begin; row < end; row++)
            pass_back(job, row, job->background, 1.0F, sums);
}

static void sum_background(const pool_job *job, int64_t parts) {
    const lace_gradients *gradients = job->gradients;
    const float *dy = (const float *)gradients->dy.data + (gradients->dy.rows - 1) * job->channels;
    float *dx = (float *)gradients->dx.data + job->background * job->channels;
    for (int64_t column = 0; column < job->channels; column += LACE_LANES) {
        const int64_t left = job->channels - column;
        lace_vec sum = vec_load_up_to(dy + column, left);
        for (int64_t part = 0; part < parts; part++)
            sum += vec_load_up_to(job->background_parts + part * job->part_stride + column, left);
        if (gradients->accumulate) sum += vec_load_up_to(dx + column, left);
        vec_store_up_to(dx + column, sum, left);
    }
}

/* The pass over the coarse rows: an average's shares, and the background's gradient. */
static lace_status prepare_backward(lace_device *device, pool_job *job) {
    const int64_t rows = job->pooling->map->coarse->count;
    job->part_rows = LACE_MAX(job->block_rows, lace_divide_up(rows, MOST_PARTS));
    job->part_stride = lace_round_up(job->channels, LACE_CACHE_LINE / sizeof(float));
    const int64_t parts = lace_divide_up(rows, job->part_rows);
    LACE_TAKE(&device->memory, job->background_parts, parts * job->part_stride);
    lace_parallel_for(job->threads, rows, job->part_rows, prepare_part, job);
    if (job->background >= 0) sum_background(job, parts);
    lace_pool_give(&device->memory, job->background_parts);
    return LACE_OK;
}

LACE_KERNEL void pass_to_site(const pool_job *job, int32_t coarse, int32_t fine) {
    pass_back(job, coarse, fine, job->shares ? job->shares[coarse] : 1.0F,
              lace_row_of(job->gradients->dx, fine));
}

static void unpool_block(void *context, int64_t begin, int64_t end, int worker) {
    const pool_job job = *(const pool_job *)context;
    const lace_cpu_map *own = job.pooling->map->own;
    if (!job.gradients->accumulate)
        memset(lace_row_of(job.gradients->dx, begin), 0,
               (size_t)((end - begin) * job.channels) * sizeof(float));
    /* A site's last reader has it at the earliest tap, so both ways add in the same order. */
    for (int64_t row = begin; job.lists && row < end; row++)
        for (int64_t i = job.lists->first_reader[row + 1]; i-- > job.lists->first_reader[row];)
            if (job.lists->readers[i] >= 0) pass_to_site(&job, job.lists->readers[i], (int32_t)row);
    for (int32_t tap = 0; !job.lists && tap < job.taps; tap++) {
        const lace_pairs pairs = own->tangled
                                     ? lace_pairs_reversed(own->pairs[tap])
                                     : lace_walk_pairs(&job.walks[worker], tap, begin, end);
        for (int64_t i = 0; i < pairs.count; i++) pass_to_site(&job, pairs.from[i], pairs.to[i]);
    }
}

static lace_status backward(lace_device *device, const lace_pooling *pooling,
                            const lace_gradients *gradients) {
    const lace_map *map = pooling->map;
    pool_job job = {.gradients = gradients};
    LACE_TRY(begin_windows(device, pooling, &job));
    if (pooling->reduction != LACE_REDUCE_MAX)
        LACE_TAKE(&device->memory, job.shares, map->coarse->count);
    if (job.shares || job.background >= 0) LACE_TRY(prepare_backward(device, &job));
    end_windows(device, &job);
    /* A tangled map's lists cannot be cut by fine rows, so they are all one block. */
    const bool tangled = ((const lace_cpu_map *)map->own)->tangled;
    const int64_t block_rows = BLOCK_FLOATS / (job.channels + 1) + 1;
    if (!job.lists)
        LACE_TRY(lace_walks_take(device, map, true, job.threads, block_rows, &job.walks));
    lace_parallel_for(job.threads, map->fine->count, tangled ? map->fine->count + 1 : block_rows,
                      unpool_block, &job);
    lace_pool_give(&device->memory, job.walks);
    lace_pool_give(&device->memory, job.shares);
    return LACE_OK;
}

void LACE_SIMD(lace_install_window_pool)(lace_cpu_table *table) {
    table->window_pool = (lace_pool_kernels){forward, backward};
}
