/* The parts of convolution on the CPU. docs/cpu.md tells how they fit together. */
#ifndef LACE_BACKEND_CPU_CONV_CONV_H
#define LACE_BACKEND_CPU_CONV_CONV_H

#include "backend/cpu/engine.h"

lace_packed lace_packed_of(const lace_device *device, const lace_filter *filter);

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

/* y = activation(start + the flow's products + residual), a block of rows at a time. */
typedef struct lace_conv_sweep {
    lace_flow flow;
    const float *start;  /* a padded vector, or NULL for zeros */
    const float *shifts; /* NULL, or [taps, channels] padded: added unless the tap is ABSENT */
    const float *residual;
    lace_activation activation;
    lace_matrix y;
} lace_conv_sweep;

lace_status lace_cpu_sweep(lace_device *device, const lace_conv_sweep *sweep);

/* Sets `gradient` to that of the flow's weights. Unless it is NULL, sets `seen` [taps, channels]
 * to the sums of dy over the rows for which each tap is not ABSENT. */
lace_status lace_weight_gradient(lace_device *device, const lace_flow *flow, lace_matrix dy,
                                 float *gradient, float *seen);

/* Between full sets, once the input is padded, every row finds its taps at the same offsets. */
typedef struct lace_patches {
    const float *x;
    float *padded;    /* x, if it had to be copied */
    int64_t *offsets; /* [segments] */
    int32_t segments; /* 0 if the flow cannot be done this way */
    int32_t run;      /* the stored taps in each segment, which lie side by side in x */
    lace_field field; /* of the rows that read */
    int64_t origin, sample_step, step[LACE_MAX_DIMS]; /* their first rows of x */
} lace_patches;

lace_status lace_patches_take(lace_device *device, const lace_flow *flow, lace_patches *patches);
void lace_patches_give(lace_device *device, const lace_patches *patches);
/* Pairs some rows with the corners of their patches, in a walk's room. */
lace_pairs lace_patch_pairs(const lace_patches *patches, const lace_walk *walk, int64_t begin,
                            int64_t end);

size_t lace_cpu_filter_bytes(const lace_device *device, const lace_filter *filter);
lace_status lace_cpu_filters_pack(lace_device *device, const lace_filter *filters, int32_t count);
lace_status lace_cpu_conv_forward(lace_device *device, const lace_conv *conv);
lace_status lace_cpu_conv_backward(lace_device *device, const lace_conv *conv,
                                   const lace_gradients *gradients);

#endif
