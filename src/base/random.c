#include "base/random.h"

#include <math.h>

static uint64_t next_bits(lace_random *random) { return lace_key(random->key, random->counter++); }

double lace_random_unit(lace_random *random) { return (double)(next_bits(random) >> 11) * 0x1p-53; }

double lace_random_between(lace_random *random, double low, double high) {
    return low + (high - low) * lace_random_unit(random);
}

/* Box and Muller's method. */
double lace_random_normal(lace_random *random) {
    const double radius = sqrt(-2.0 * log(1.0 - lace_random_unit(random)));
    return radius * cos(2.0 * M_PI * lace_random_unit(random));
}

int64_t lace_random_below(lace_random *random, int64_t count) {
    return count > 0 ? (int64_t)(next_bits(random) % (uint64_t)count) : 0;
}

void lace_random_shuffle(lace_random *random, int32_t *items, int64_t count) {
    for (int64_t last = count - 1; last > 0; last--) {
        const int64_t chosen = lace_random_below(random, last + 1);
        const int32_t item = items[chosen];
        items[chosen] = items[last];
        items[last] = item;
    }
}
