/* Radix sort of 64-bit items. */
#ifndef LACE_BACKEND_CPU_MAPS_RADIX_H
#define LACE_BACKEND_CPU_MAPS_RADIX_H

#include "backend/cpu/table.h"

static inline int lace_bits_for(uint64_t largest) {
    return largest ? 64 - __builtin_clzll(largest) : 0;
}

/* Sorts fewer than 2^31 items by the bits from `low_bit` up, keeping the order of equals.
 * No item has a bit set from `end_bit` on. */
lace_status lace_radix_sort(lace_device *device, uint64_t *items, int64_t count, int low_bit,
                            int end_bit);

#endif
