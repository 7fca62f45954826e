/* The taps of one window that read inside the field, counted and visited without looking at the
 * others. It lets a pool treat all the inactive sites of a window as one. */
#ifndef LACE_BACKEND_TAP_BOX_H
#define LACE_BACKEND_TAP_BOX_H

#include "base/portable.h"

#include <stdbool.h>
#include <stdint.h>

enum { LACE_BOX_AXES = 4 };

/* Kernel positions from `first` up to `end`. Position k reads coordinate start + k * step. */
typedef struct lace_tap_range {
    int64_t start;
    int32_t step, first, end;
} lace_tap_range;

/* An unused axis has the one position 0. */
typedef struct lace_tap_box {
    lace_tap_range axes[LACE_BOX_AXES];
    int32_t sum_limit; /* positions that sum to this or more are not taps */
} lace_tap_box;

/* Those of `count` positions that read a coordinate from `low` to `high`, both included. */
LACE_INLINE lace_tap_range lace_tap_range_within(int64_t start, int32_t step, int32_t count,
                                                 int64_t low, int64_t high) {
    int64_t first = start < low ? (low - start + step - 1) / step : 0;
    int64_t end = start <= high ? (high - start) / step + 1 : 0;
    if (end > count) end = count;
    if (first > end) first = end;
    const lace_tap_range range = {start, step, (int32_t)first, (int32_t)end};
    return range;
}

/* Four positions from 0 that sum to at most m number (m + 1)(m + 2)(m + 3)(m + 4) / 24. Those that
 * pass an axis's end come out by inclusion and exclusion. The terms may wrap; their sum cannot. */
LACE_INLINE int32_t lace_tap_box_count(const lace_tap_box *box) {
    uint64_t total = 0;
    for (unsigned passed = 0; passed < 1U << LACE_BOX_AXES; passed++) {
        int64_t room = box->sum_limit;
        bool adds = true;
        for (int axis = 0; axis < LACE_BOX_AXES; axis++) {
            const bool passes = passed >> axis & 1U;
            room -= passes ? box->axes[axis].end : box->axes[axis].first;
            adds = adds != passes;
        }
        const uint64_t n = room > 0 ? (uint64_t)room : 0;
        const uint64_t term = n * (n + 1) * (n + 2) * (n + 3);
        total = adds ? total + term : total - term;
    }
    return (int32_t)(total / 24);
}

/* Starts `position` at the first tap. */
LACE_INLINE void lace_tap_box_begin(const lace_tap_box *box, int32_t *position) {
    for (int axis = 0; axis < LACE_BOX_AXES; axis++) position[axis] = box->axes[axis].first;
}

/* If the tap at `position` reads these coordinates, says so and moves on to the next tap. */
LACE_INLINE bool lace_tap_box_pass(const lace_tap_box *box, int32_t *position,
                                   const int32_t *coordinates) {
    int32_t sum = 0;
    for (int axis = 0; axis < LACE_BOX_AXES; axis++) {
        const lace_tap_range *range = &box->axes[axis];
        if (range->start + (int64_t)position[axis] * range->step != coordinates[axis]) return false;
        sum += position[axis];
    }
    for (int axis = LACE_BOX_AXES - 1; axis >= 0; axis--) {
        if (++position[axis] < box->axes[axis].end && sum + 1 < box->sum_limit) break;
        sum -= position[axis] - 1 - box->axes[axis].first;
        position[axis] = box->axes[axis].first;
    }
    return true;
}

#endif
