/* Random numbers that depend on a key alone, never on threads or the order of work. */
#ifndef LACE_BASE_RANDOM_H
#define LACE_BASE_RANDOM_H

#include "base/portable.h"

#include <stdint.h>

/* Derives a new key from a key and a counter, with SplitMix64's mixing constants. */
LACE_INLINE uint64_t lace_key(uint64_t key, uint64_t counter) {
    uint64_t z = key + 0x9E3779B97F4A7C15ULL * (counter + 1);
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL;
    return z ^ (z >> 31);
}

/* A stream of draws: start from {key}. */
typedef struct lace_random {
    uint64_t key, counter;
} lace_random;

/* In [0, 1). */
double lace_random_unit(lace_random *random);
double lace_random_between(lace_random *random, double low, double high);
double lace_random_normal(lace_random *random);
/* In [0, count). */
int64_t lace_random_below(lace_random *random, int64_t count);
void lace_random_shuffle(lace_random *random, int32_t *items, int64_t count);

#endif
