/* The work of one pass of a convolution. */
#ifndef LACE_BACKEND_CPU_CONV_FLOW_H
#define LACE_BACKEND_CPU_CONV_FLOW_H

#include "backend/cpu/engine.h"

/* Which rows of x a convolution multiplies by which weights, for each of `rows` rows. */
typedef struct lace_flow {
    const lace_map *map; /* or NULL */
    bool to_fine;
    lace_matrix x;
    int64_t rows;
    const lace_panels *weights;
} lace_flow;

static inline int64_t lace_flow_pairs(const lace_flow *flow) {
    return flow->map ? ((const lace_cpu_map *)flow->map->own)->pair_count : flow->rows;
}

/* Roughly how long one thread takes over it. */
static inline int64_t lace_flow_cycles(const lace_flow *flow) {
    enum { PRODUCTS_PER_CYCLE = 16, DEPTH_OF_OVERHEAD = 4 };
    const lace_panels *weights = flow->weights;
    const double columns = (double)weights->groups * weights->padded;
    const double cycles = (double)(lace_flow_pairs(flow) + flow->rows) * columns *
                          (weights->depth + DEPTH_OF_OVERHEAD) / PRODUCTS_PER_CYCLE;
    return (int64_t)LACE_MIN(cycles, (double)INT32_MAX);
}

#endif
