/* The random regions of fractional pooling, along one axis. */
#ifndef LACE_GEOMETRY_REGIONS_H
#define LACE_GEOMETRY_REGIONS_H

#include "base/random.h"

#include <stdbool.h>

typedef struct lace_region_rule {
    int32_t in, out; /* the sizes before and after */
    int32_t kernel;  /* the width of overlapping regions */
    bool overlap;
    bool shuffled; /* random order, not pseudorandom */
} lace_region_rule;

/* Writes `out` starts and ends, and gives the width of the widest region. */
int32_t lace_regions_draw(const lace_region_rule *rule, lace_random *random, int32_t *starts,
                          int32_t *ends);

#endif
