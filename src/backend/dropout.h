/* The draw of element dropout, the same on every back end. */
#ifndef LACE_BACKEND_DROPOUT_H
#define LACE_BACKEND_DROPOUT_H

#include "base/random.h"

#include <math.h>
#include <stdbool.h>

/* How many channels batchwise dropout keeps. */
static inline int32_t lace_dropout_kept(int32_t channels, double rate) {
    return (int32_t)fmax(round(channels * (1 - rate)), 1);
}

/* `element` counts the values of the sample's rows, from its first. */
LACE_INLINE bool lace_dropout_keeps(uint64_t key, int64_t sample, int64_t element, float rate) {
    const uint64_t bits = lace_key(lace_key(key, (uint64_t)sample), (uint64_t)element);
    return (float)(bits >> 40) >= rate * 16777216.0F;
}

#endif
