/* Convolution between full sets. */
#ifndef LACE_BACKEND_CPU_CONV_CONV_PATCHES_H
#define LACE_BACKEND_CPU_CONV_CONV_PATCHES_H

#include "backend/cpu/conv/flow.h"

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

#endif
