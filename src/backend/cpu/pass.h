/* Passes over rows that do little for each value, and so are bound by memory. */
#ifndef LACE_BACKEND_CPU_PASS_H
#define LACE_BACKEND_CPU_PASS_H

#include "backend/cpu/table.h"

enum { LACE_STRIP_FLOATS = 4096, LACE_LINE_FLOATS = LACE_CACHE_LINE / sizeof(float) };

/* How many rows make a strip that stays in the first cache. */
static inline int64_t lace_strip_rows(int64_t row_floats) {
    return LACE_MAX(LACE_STRIP_FLOATS / LACE_MAX(row_floats, 1), 1);
}

/* The rows in each part of a sum. Parts depend on the sizes alone and are added in order, so that
 * threads do not change the result. They are whole multiples of `least`. */
static inline int64_t lace_part_rows(int64_t rows, int64_t least) {
    enum { MOST_PARTS = 128 };
    return least * LACE_MAX(lace_divide_up(rows, least * MOST_PARTS), 1);
}

/* Runs `task` on parts of `part_rows` rows. A row takes about as long as moving `row_floats`. */
static inline void lace_pass_in_parts(const lace_device *device, int64_t rows, int64_t row_floats,
                                      int64_t part_rows, lace_range_task *task, void *context) {
    lace_parallel_for(lace_cpu_threads(device, rows * row_floats / 2), rows, part_rows, task,
                      context);
}

static inline void lace_pass(const lace_device *device, int64_t rows, int64_t row_floats,
                             lace_range_task *task, void *context) {
    lace_pass_in_parts(device, rows, row_floats, lace_part_rows(rows, lace_strip_rows(row_floats)),
                       task, context);
}

static inline float *lace_row_of(lace_matrix matrix, int64_t row) {
    return (float *)matrix.data + row * matrix.channels;
}

/* Sets `totals` to the sums of `parts` arrays of `count`, which lie `stride` apart. */
static inline void lace_add_parts(const double *sums, int64_t parts, int64_t stride, int64_t count,
                                  double *totals) {
    for (int64_t i = 0; i < count; i++) totals[i] = 0.0;
    for (int64_t part = 0; part < parts; part++)
        for (int64_t i = 0; i < count; i++) totals[i] += sums[part * stride + i];
}

#endif
