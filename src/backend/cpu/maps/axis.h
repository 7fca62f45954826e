/* A window along one axis. */
#ifndef LACE_BACKEND_CPU_MAPS_AXIS_H
#define LACE_BACKEND_CPU_MAPS_AXIS_H

#include "backend/sites.h"

/* The fine coordinate that coarse coordinate j reads at kernel position k. */
static inline int64_t lace_axis_read(const lace_window *window, int32_t axis, int64_t j,
                                     int64_t k) {
    if (window->region_start[axis]) return window->region_start[axis][j] + k;
    return j * window->stride[axis] - window->padding[axis] + k * window->dilation[axis];
}

static inline bool lace_axis_holds(const lace_field *field, int32_t axis, int64_t coordinate) {
    if (field->bounded) return (uint64_t)coordinate < (uint64_t)field->size[axis];
    return coordinate == (int32_t)coordinate;
}

/* Whether that coordinate is in the fine field, and in j's region if there are any. */
static inline bool lace_axis_is_inside(const lace_window *window, const lace_field *fine,
                                       int32_t axis, int64_t j, int64_t k) {
    const int64_t coordinate = lace_axis_read(window, axis, j, k);
    return lace_axis_holds(fine, axis, coordinate) &&
           (!window->region_end[axis] || coordinate < window->region_end[axis][j]);
}

/* Divides by a positive step, rounding down. */
static inline int64_t lace_divide_down(int64_t value, int64_t step) {
    if ((step & (step - 1)) == 0) return value >> __builtin_ctzll((uint64_t)step);
    return value / step - (value % step < 0);
}

/* Without regions: the first coarse coordinate that reads `fine` or beyond at position k. */
static inline int64_t lace_axis_first_reader(const lace_window *window, int32_t axis, int64_t fine,
                                             int64_t k) {
    const int64_t offset = k * window->dilation[axis] - window->padding[axis];
    return -lace_divide_down(offset - fine, window->stride[axis]);
}

#endif
