/* A point's height above its floor, the lowest point in the 3 by 3 upright columns around it.
 *
 * For each width: CLEAR, JOIN, FLOOR, HEIGHT. Before those, on the widest columns, false returns
 * under the scene are set aside, so that they are nobody's floor:
 *
 *     CLEAR, JOIN     find the columns, and count their points
 *     RESERVE, RANK   list the lowest points of each
 *     CUT             merge the 3 by 3 lists, and look for a gap with few points below it
 *     SET_ASIDE       take the level from the points below their own column's gap
 *
 * Which row heads a column, and where its list lies, may differ from run to run. No result does. */
#ifndef LACE_BACKEND_FLOORS_H
#define LACE_BACKEND_FLOORS_H

#include "backend/point_work.h"

/* Strays are at most so many, and at most one in so many, of the points in 3 by 3 columns. */
enum { LACE_MOST_LOW_STRAYS = 64, LACE_STRAYS_ONE_IN = 8 };
enum { LACE_NO_HEAD = -1, LACE_NEAR_COLUMNS = 9 };
#define LACE_NO_LEVEL UINT64_MAX

LACE_INLINE uint64_t lace_bits_of_double(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

LACE_INLINE double lace_double_of_bits(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

LACE_INLINE uint64_t lace_level_of(double z) {
    const uint64_t bits = lace_bits_of_double(z);
    return bits >> 63 ? ~bits : bits | UINT64_C(1) << 63;
}

LACE_INLINE double lace_z_of_level(uint64_t level) {
    return lace_double_of_bits(level >> 63 ? level ^ UINT64_C(1) << 63 : ~level);
}

/* Lowers `*least` to `level`, and gives the higher of the two. It only ever falls, so a stale
 * reading can cost an atomic operation but never spare a needed one. */
LACE_INLINE uint64_t lace_shared_lower(uint64_t *least, uint64_t level) {
    uint64_t before = *least;
    if (before <= level) return level;
#ifdef __CUDA_ARCH__
    before = atomicMin((unsigned long long *)least, (unsigned long long)level);
#else
    *least = level;
#endif
    return before > level ? before : level;
}

/* Gives the slot's head, which is `row` if it had none. */
LACE_INLINE int32_t lace_shared_claim(int32_t *slot, int32_t row) {
    int32_t head = *slot;
    if (head != LACE_NO_HEAD) return head;
#ifdef __CUDA_ARCH__
    head = atomicCAS(slot, LACE_NO_HEAD, row);
#else
    *slot = row;
#endif
    return head == LACE_NO_HEAD ? row : head;
}

/* Absurdly distant points share the last column, which leaves room for a neighbour. */
LACE_INLINE uint64_t lace_column_number(double position, double width) {
    const double limit = 0x1p31 - 2, place = floor(position / width);
    return (uint32_t)(int32_t)(fabs(place) < limit ? place : limit) ^ UINT32_C(1) << 31;
}

LACE_INLINE uint64_t lace_column_cell(const double *point, double width) {
    return lace_column_number(point[0], width) << 32 | lace_column_number(point[1], width);
}

LACE_INLINE int64_t lace_first_slot(const lace_point_work *work, uint64_t cell, int32_t sample) {
    uint64_t hash = (cell + ((uint64_t)sample << 48)) * UINT64_C(0x9E3779B97F4A7C15);
    hash = (hash ^ hash >> 32) * UINT64_C(0x9E3779B97F4A7C15);
    return (int64_t)((hash >> 32) * (uint64_t)(2 * work->rows) >> 32);
}

/* The head of a sample's column, or LACE_NO_HEAD. A `row` other than that may become it. */
LACE_INLINE int32_t lace_column_head(const lace_point_work *work, uint64_t cell, int32_t sample,
                                     int32_t row) {
    const lace_point_columns *columns = &work->columns;
    for (int64_t at = lace_first_slot(work, cell, sample);; at++) {
        if (at == 2 * work->rows) at = 0;
        const int32_t head =
            row == LACE_NO_HEAD ? columns->slots[at] : lace_shared_claim(&columns->slots[at], row);
        if (head == LACE_NO_HEAD ||
            (columns->cells[head] == cell && lace_sample_of_row(work, head) == sample))
            return head;
    }
}

LACE_INLINE int32_t lace_head_near(const lace_point_work *work, int64_t row, int which) {
    const int64_t step = (which / 3 - 1) * (INT64_C(1) << 32) + which % 3 - 1;
    return lace_column_head(work, work->columns.cells[row] + (uint64_t)step,
                            lace_sample_of_row(work, row), LACE_NO_HEAD);
}

LACE_INLINE void lace_columns_clear(const lace_point_work *work, int64_t row) {
    const lace_point_columns *columns = &work->columns;
    const double *point = work->posed + 3 * row;
    columns->cells[row] = lace_column_cell(point, columns->width);
    columns->slots[2 * row] = columns->slots[2 * row + 1] = LACE_NO_HEAD;
    columns->lowest[row] = LACE_NO_LEVEL;
    if (!columns->counts) return;
    columns->levels[row] = lace_level_of(point[2]);
    columns->counts[row] = 0;
    if (row == 0) *columns->ranks_used = 0;
}

LACE_INLINE void lace_columns_join(const lace_point_work *work, int64_t row) {
    const lace_point_columns *columns = &work->columns;
    const int32_t head =
        lace_column_head(work, columns->cells[row], lace_sample_of_row(work, row), (int32_t)row);
    columns->heads[row] = head;
    if (columns->counts)
        lace_shared_add(&columns->counts[head], 1);
    else
        lace_shared_lower(&columns->lowest[head], columns->levels[row]);
}

LACE_INLINE int32_t lace_ranks_of(const lace_point_columns *columns, int32_t head) {
    const int32_t count = columns->counts[head];
    return count <= LACE_MOST_LOW_STRAYS ? count : LACE_MOST_LOW_STRAYS + 1;
}

LACE_INLINE void lace_columns_reserve(const lace_point_columns *columns, int32_t head) {
    columns->starts[head] = lace_shared_add(columns->ranks_used, lace_ranks_of(columns, head));
}

/* Each place keeps the least that reaches it and passes the rest on, in whatever order. */
LACE_INLINE void lace_columns_rank(const lace_point_columns *columns, int64_t row) {
    const int32_t head = columns->heads[row], length = lace_ranks_of(columns, head);
    uint64_t *ranks = columns->lowest + columns->starts[head], level = columns->levels[row];
    if (ranks[length - 1] <= level) return;
    for (int32_t place = 0; place < length && level != LACE_NO_LEVEL; place++)
        level = lace_shared_lower(&ranks[place], level);
}

/* Sets the head's bound to the level just above the highest gap, or to 0. */
LACE_INLINE void lace_columns_cut(const lace_point_work *work, int64_t head) {
    const lace_point_columns *columns = &work->columns;
    int32_t next[LACE_NEAR_COLUMNS], end[LACE_NEAR_COLUMNS], company = 0;
    for (int which = 0; which < LACE_NEAR_COLUMNS; which++) {
        const int32_t near = lace_head_near(work, head, which);
        next[which] = end[which] = 0;
        if (near == LACE_NO_HEAD) continue;
        next[which] = columns->starts[near];
        end[which] = next[which] + lace_ranks_of(columns, near);
        company += columns->counts[near];
    }
    columns->bounds[head] = 0;
    if (company < columns->stray_company) return;
    double last = 0;
    for (int32_t below = 0; below <= LACE_MOST_LOW_STRAYS && below <= company / LACE_STRAYS_ONE_IN;
         below++) {
        uint64_t level = LACE_NO_LEVEL;
        int from = 0;
        for (int which = 0; which < LACE_NEAR_COLUMNS; which++)
            if (next[which] < end[which] && columns->lowest[next[which]] < level) {
                level = columns->lowest[next[which]];
                from = which;
            }
        next[from]++;
        const double z = lace_z_of_level(level);
        if (below > 0 && z - last > columns->stray_gap) columns->bounds[head] = level;
        last = z;
    }
}

LACE_INLINE void lace_columns_set_aside(const lace_point_columns *columns, int64_t row) {
    if (columns->levels[row] < columns->bounds[columns->heads[row]])
        columns->levels[row] = LACE_NO_LEVEL;
}

LACE_INLINE void lace_columns_floor(const lace_point_work *work, int64_t head) {
    const lace_point_columns *columns = &work->columns;
    uint64_t level = LACE_NO_LEVEL;
    for (int which = 0; which < LACE_NEAR_COLUMNS; which++) {
        const int32_t near = lace_head_near(work, head, which);
        if (near != LACE_NO_HEAD && columns->lowest[near] < level) level = columns->lowest[near];
    }
    columns->bounds[head] = level;
}

/* log(1 + h) for a finite h from 0, by the series of 2 atanh. Libraries' logarithms differ. */
LACE_INLINE float lace_log_of_one_plus(float h) {
    /* Adding these bits carries into the exponent just if the mantissa is at least root 2. */
    const uint64_t one = UINT64_C(0x3FF) << 52, half_root = UINT64_C(0x3FE6A09E667F3BCD);
    const uint64_t bits = lace_bits_of_double(1.0 + h), biased = (bits + one - half_root) >> 52;
    const double mantissa = lace_double_of_bits(bits + one - (biased << 52));
    const double exponent = (int32_t)biased - 0x3FF;
    const double s = (exponent != 0 ? mantissa - 1 : h) / (exponent != 0 ? mantissa + 1 : 2.0 + h);
    const double square = lace_product(s, s);
    double sum = lace_product(2.0 / 15, square) + 2.0 / 13;
    sum = lace_product(sum, square) + 2.0 / 11;
    sum = lace_product(sum, square) + 2.0 / 9;
    sum = lace_product(sum, square) + 2.0 / 7;
    sum = lace_product(sum, square) + 2.0 / 5;
    sum = lace_product(sum, square) + 2.0 / 3;
    sum = lace_product(sum, square) + 2;
    return (float)(lace_product(sum, s) + lace_product(exponent, 0.69314718055994531));
}

/* A stray has no height, nor has a point too high for a float. */
LACE_INLINE float lace_height_feature(uint64_t level, uint64_t floor_level) {
    const float h = (float)(lace_z_of_level(level) - lace_z_of_level(floor_level));
    return lace_log_of_one_plus(h > 0 && h < INFINITY ? h : 0);
}

LACE_INLINE void lace_columns_height(const lace_point_work *work, int64_t row) {
    const lace_point_columns *columns = &work->columns;
    work->features[row * work->channels + work->height_channel] =
        lace_height_feature(columns->levels[row], columns->bounds[columns->heads[row]]);
}

#endif
