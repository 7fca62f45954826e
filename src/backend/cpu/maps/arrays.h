/* Small operations on arrays of integers. */
#ifndef LACE_BACKEND_CPU_MAPS_ARRAYS_H
#define LACE_BACKEND_CPU_MAPS_ARRAYS_H

#include <stdint.h>

/* How many of the sorted values are at most `limit`. Without branches, as none can be foreseen. */
static inline int64_t lace_count_up_to(const int32_t *values, int64_t count, int64_t limit) {
    int64_t passed = 0;
    for (; count > 1; count -= count / 2)
        passed += values[passed + count / 2 - 1] <= limit ? count / 2 : 0;
    return passed + (count && values[passed] <= limit);
}

/* Replaces each count by the sum of those before it, and gives the sum of all. */
static inline int64_t lace_counts_to_places(int64_t *counts, int64_t length) {
    int64_t total = 0;
    for (int64_t i = 0; i < length; i++) {
        const int64_t count = counts[i];
        counts[i] = total;
        total += count;
    }
    return total;
}

#endif
