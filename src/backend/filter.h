/* The weights of a convolution, and what packing folds into them. Pointers are on the device. */
#ifndef LACE_BACKEND_FILTER_H
#define LACE_BACKEND_FILTER_H

#include "base/portable.h"

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

/* `count` channels out of `total`: those listed in `index`, or all if it is NULL. */
typedef struct lace_subset {
    int32_t count, total;
    const int32_t *index;
} lace_subset;

LACE_INLINE int32_t lace_subset_at(const lace_subset *subset, int32_t position) {
    return subset->index ? subset->index[position] : position;
}

typedef struct lace_norm_weights {
    const float *scale, *shift;
    float *running_mean, *running_var;
    float eps;
} lace_norm_weights;

/* Computes norm(gain * (W x + b)) from `in.count` channels to `out.count`.
 * Subsets and groups never come together, and a filter used backward has no gain or norm. */
typedef struct lace_filter {
    const float *weight; /* [taps, in.total / groups, out.total] */
    const float *bias;   /* [out.total], or NULL */
    int32_t taps, groups;
    lace_subset in, out;
    float gain;
    lace_norm_weights norm; /* running figures to fold in, if `norm.scale` is not NULL */
    bool input_gradient;    /* whether conv_backward will be asked for one */
    void *packed;           /* filter_bytes of memory, which filters_pack fills */
} lace_filter;

/* The factor on the weights of kept output `out`. */
LACE_INLINE float lace_filter_scale(const lace_filter *filter, int32_t out) {
    if (!filter->norm.scale) return filter->gain;
    const int32_t channel = lace_subset_at(&filter->out, out);
    return filter->gain * filter->norm.scale[channel] /
           sqrtf(filter->norm.running_var[channel] + filter->norm.eps);
}

/* The folded bias of kept output `out`. */
LACE_INLINE float lace_filter_bias(const lace_filter *filter, int32_t out) {
    const int32_t channel = lace_subset_at(&filter->out, out);
    const float bias = filter->bias ? filter->bias[channel] : 0.0F;
    if (!filter->norm.scale) return filter->gain * bias;
    return (bias - filter->norm.running_mean[channel] / filter->gain) *
               lace_filter_scale(filter, out) +
           filter->norm.shift[channel];
}

/* The weight, before scaling, from kept input `in` (counted within its group) to `out`. */
LACE_INLINE float lace_filter_weight(const lace_filter *filter, int32_t tap, int32_t in,
                                     int32_t out) {
    const int64_t row =
        (int64_t)tap * (filter->in.total / filter->groups) + lace_subset_at(&filter->in, in);
    return filter->weight[row * filter->out.total + lace_subset_at(&filter->out, out)];
}

#endif
