/* The steps of `points_step` that take most of its time, for one sample. Rows are taken in blocks,
 * so that the arithmetic of points.h runs on vectors. It is the same, and so are the bits. */
#include "backend/points.h"
#include "backend/cpu/pass.h"
#include "backend/cpu/simd/slots.h"
#include "backend/ref/ref.h"

#include <stdatomic.h>

enum { BLOCK = 256, ROW_COST = 32 };

typedef struct stepping {
    const lace_point_work *work;
    atomic_bool unclean; /* a point has no place or lies beyond the field */
} stepping;

static bool encodes_in_blocks(const lace_point_work *work) {
    bool plain = work->xyz.type == LACE_ARRAY_FLOAT64 && !work->jitter && !work->places &&
                 work->field.dims == 3 && !work->field.bounded && !work->tally_colors &&
                 work->odd_look == LACE_LOOKS_PLAIN;
    for (int32_t i = 0; i < work->feature_count; i++) {
        const int32_t kind = work->kinds[i];
        if (kind >= LACE_POINT_ATTRIBUTES)
            plain &= kind == LACE_POINT_ONE || kind == LACE_POINT_HEIGHT;
        else
            plain &= kind != LACE_POINT_NORMAL && work->attributes[kind].data &&
                     work->attributes[kind].type == LACE_ARRAY_FLOAT32 && work->factors[kind] == 0;
    }
    return plain;
}

static void apply(const lace_point_map *map, int count, double from[3][BLOCK],
                  double to[3][BLOCK]) {
    for (int axis = 0; axis < 3; axis++) {
        const double shift = map->shift[axis], a = map->matrix[axis][0], b = map->matrix[axis][1],
                     c = map->matrix[axis][2];
#pragma omp simd
        for (int i = 0; i < count; i++)
            to[axis][i] = shift + a * from[0][i] + b * from[1][i] + c * from[2][i];
    }
}

/* False if any of the rows is not inside the field. */
static bool place_block(const lace_point_work *work, const int64_t *points, int64_t first,
                        int count) {
    double at[3][BLOCK], posed[3][BLOCK];
    int32_t sites[3][BLOCK];
    int64_t outside = 0;
    const lace_view xyz = work->xyz;
    for (int i = 0; i < count; i++) {
        const double *point = lace_view_row(&xyz, points[i]);
        at[0][i] = point[0], at[1][i] = point[1], at[2][i] = point[2];
    }
    for (int axis = 0; axis < 3; axis++) {
        const double unit = work->units[axis], origin = work->origin[axis];
#pragma omp simd reduction(| : outside)
        for (int i = 0; i < count; i++) {
            outside |= !lace_is_coordinate(at[axis][i]);
            at[axis][i] = at[axis][i] * unit - origin;
        }
    }
    apply(&work->samples->pose, count, at, posed);
    apply(&work->on_field, count, posed, at);
    const double voxel = work->voxel;
    for (int axis = 0; axis < 3; axis++)
#pragma omp simd reduction(| : outside)
        for (int i = 0; i < count; i++) {
            const double site = at[axis][i] / voxel;
            outside |= !(fabs(site) < INT32_MAX);
            sites[axis][i] = (int32_t)floor(fabs(site) < INT32_MAX ? site : 0);
        }
    int32_t *coords = work->coords + 4 * first;
    for (int i = 0; i < count; i++, coords += 4)
        coords[0] = 0, coords[1] = sites[0][i], coords[2] = sites[1][i], coords[3] = sites[2][i];
    double *kept = work->posed ? work->posed + 3 * first : NULL;
    for (int i = 0; kept && i < count; i++, kept += 3)
        kept[0] = posed[0][i], kept[1] = posed[1][i], kept[2] = posed[2][i];
    memset(work->fates + first, LACE_INSIDE, (size_t)count);
    return !outside;
}

static void write_feature(const lace_point_work *work, int32_t feature, const int64_t *points,
                          int64_t first, int count) {
    const int32_t kind = work->kinds[feature];
    const int64_t channels = work->channels;
    float *out = work->features + first * channels + work->first_channels[feature];
    for (int i = 0; kind == LACE_POINT_ONE && i < count; i++) out[i * channels] = 1;
    if (kind >= LACE_POINT_ATTRIBUTES) return;
    const lace_view view = work->attributes[kind];
    const float divisor = work->samples->divisors[kind], fallback = work->fallbacks[kind];
    for (int column = 0; column < view.columns; column++)
        for (int i = 0; i < count; i++) {
            const float value = ((const float *)lace_view_row(&view, points[i]))[column] / divisor;
            out[i * channels + column] = fabsf(value) < INFINITY ? value : fallback;
        }
}

static void encode_rows(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    stepping *job = context;
    const lace_point_work *work = job->work;
    for (int64_t first = begin, points[BLOCK]; first < end; first += BLOCK) {
        const int count = (int)LACE_MIN(end - first, BLOCK);
        for (int i = 0; i < count; i++) points[i] = lace_point_of_row(work, first + i);
        if (!place_block(work, points, first, count)) job->unclean = true;
        for (int32_t i = 0; i < work->feature_count; i++)
            write_feature(work, i, points, first, count);
    }
}

static void clear_rows(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const lace_point_columns columns = ((stepping *)context)->work->columns;
    const double *posed = ((stepping *)context)->work->posed;
    const size_t count = (size_t)(end - begin);
#pragma omp simd
    for (int64_t row = begin; row < end; row++)
        columns.cells[row] = lace_column_cell(posed + 3 * row, columns.width);
    memset(columns.slots + 2 * begin, LACE_NO_HEAD, 2 * count * sizeof *columns.slots);
    memset(columns.lowest + begin, UINT8_MAX, count * sizeof *columns.lowest);
    if (!columns.counts) return;
    memset(columns.counts + begin, 0, count * sizeof *columns.counts);
    for (int64_t row = begin; row < end; row++)
        columns.levels[row] = lace_level_of(posed[3 * row + 2]);
    if (begin == 0) *columns.ranks_used = 0;
}

/* Points come in sweeps, so a small table of the columns near the last spares the large one. */
static void join_rows(const lace_point_work *work) {
    enum { SIDE = 32 };
    const lace_point_columns columns = work->columns;
    uint64_t cells[SIDE * SIDE] = {0}; /* no column has this place */
    int32_t heads[SIDE * SIDE];
    for (int32_t row = 0; row < work->rows; row++) {
        const uint64_t cell = columns.cells[row], recent = (cell >> 32) % SIDE * SIDE + cell % SIDE;
        if (cells[recent] != cell) heads[recent] = lace_column_head(work, cell, 0, row);
        cells[recent] = cell;
        const int32_t head = columns.heads[row] = heads[recent];
        if (columns.counts)
            columns.counts[head]++;
        else
            columns.lowest[head] = LACE_MIN(columns.lowest[head], columns.levels[row]);
    }
}

static void floor_rows(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const lace_point_work *work = ((stepping *)context)->work;
    const int32_t *heads = work->columns.heads;
    for (int64_t row = begin; row < end; row++)
        if (heads[row] == row) lace_columns_floor(work, row);
}

static void height_rows(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const lace_point_work *work = ((stepping *)context)->work;
    const lace_point_columns columns = work->columns;
    const int64_t channels = work->channels;
    for (int64_t first = begin; first < end; first += BLOCK) {
        const int count = (int)LACE_MIN(end - first, BLOCK);
        uint64_t floors[BLOCK];
        float heights[BLOCK], *out = work->features + first * channels + work->height_channel;
        for (int i = 0; i < count; i++) floors[i] = columns.bounds[columns.heads[first + i]];
#pragma omp simd
        for (int i = 0; i < count; i++)
            heights[i] = lace_height_feature(columns.levels[first + i], floors[i]);
        for (int i = 0; i < count; i++) out[i * channels] = heights[i];
    }
}

static lace_status points_step(lace_device *device, const lace_point_work *work) {
    stepping job = {work};
    lace_range_task *task = NULL;
    if (work->sample_count != 1) return lace_ref_points_step(device, work);
    switch (work->step) {
    case LACE_STEP_ENCODE: task = encodes_in_blocks(work) ? encode_rows : NULL; break;
    case LACE_STEP_CLEAR: task = clear_rows; break;
    case LACE_STEP_JOIN: join_rows(work); return LACE_OK;
    case LACE_STEP_FLOOR: task = floor_rows; break;
    case LACE_STEP_HEIGHT: task = height_rows; break;
    default: break;
    }
    if (task) lace_pass(device, work->rows, ROW_COST, task, &job);
    return task && !job.unclean ? LACE_OK : lace_ref_points_step(device, work);
}

void LACE_SIMD(lace_install_points)(lace_cpu_table *table) {
    table->backend.points_step = points_step;
}
