/* The weights of a convolution, and what packing folds into them. Pointers are on the device. */
#ifndef LACE_BACKEND_FILTER_H
#define LACE_BACKEND_FILTER_H

#include "backend/view.h"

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

/* From one weight to the next at each index, in values. */
typedef struct lace_filter_strides {
    int64_t tap, in, out;
} lace_filter_strides;

/* Computes norm(gain * (W x + b)) from `in.count` channels to `out.count`.
 * Subsets and groups never come together, and a filter used backward has no gain or norm. */
typedef struct lace_filter {
    const void *weight; /* [taps, in.total / groups, out.total] */
    const void *bias;   /* [out.total], or NULL */
    int32_t taps, groups;
    lace_subset in, out;
    float gain;
    lace_norm_weights norm; /* running figures to fold in, if `norm.scale` is not NULL */
    bool input_gradient;    /* whether conv_backward will be asked for one */
    void *packed;           /* filter_bytes of memory, which filters_pack fills */
    /* For a framework's own tensors, without subsets. Zeros mean float32, laid out as above.
     * The weight's gradient has the same strides, and is always float32. */
    lace_filter_strides strides;
    lace_array_type type, norm_type; /* of the weight and bias, and of the norm's four arrays */
} lace_filter;

LACE_INLINE float lace_filter_value(const void *array, lace_array_type type, int64_t index) {
    if (type == LACE_ARRAY_FLOAT32) return ((const float *)array)[index];
    const uint16_t bits = ((const uint16_t *)array)[index];
    return type == LACE_ARRAY_FLOAT16 ? lace_float_of_half(bits)
                                      : lace_float_of_bits((uint32_t)bits << 16);
}

/* The filter's own, or else those of [taps, inputs / groups, outputs]. */
LACE_INLINE lace_filter_strides lace_filter_strides_for(const lace_filter *filter, int32_t inputs,
                                                        int32_t outputs) {
    const lace_filter_strides usual = {(int64_t)(inputs / filter->groups) * outputs, outputs, 1};
    return filter->strides.out ? filter->strides : usual;
}

LACE_INLINE int64_t lace_filter_place(lace_filter_strides strides, int32_t tap, int32_t in,
                                      int32_t out) {
    return tap * strides.tap + in * strides.in + out * strides.out;
}

/* The factor on the weights of kept output `out`. */
LACE_INLINE float lace_filter_scale(const lace_filter *filter, int32_t out) {
    if (!filter->norm.scale) return filter->gain;
    const int32_t channel = lace_subset_at(&filter->out, out);
    const float variance = lace_filter_value(filter->norm.running_var, filter->norm_type, channel);
    return filter->gain * lace_filter_value(filter->norm.scale, filter->norm_type, channel) /
           sqrtf(variance + filter->norm.eps);
}

/* The folded bias of kept output `out`. */
LACE_INLINE float lace_filter_bias(const lace_filter *filter, int32_t out) {
    const int32_t channel = lace_subset_at(&filter->out, out);
    const float bias = filter->bias ? lace_filter_value(filter->bias, filter->type, channel) : 0.0F;
    if (!filter->norm.scale) return filter->gain * bias;
    const float mean = lace_filter_value(filter->norm.running_mean, filter->norm_type, channel);
    return (bias - mean / filter->gain) * lace_filter_scale(filter, out) +
           lace_filter_value(filter->norm.shift, filter->norm_type, channel);
}

/* The weight, before scaling, from kept input `in` (counted within its group) to `out`. */
LACE_INLINE float lace_filter_weight(const lace_filter *filter, int32_t tap, int32_t in,
                                     int32_t out) {
    const int64_t place =
        lace_filter_place(lace_filter_strides_for(filter, filter->in.total, filter->out.total), tap,
                          lace_subset_at(&filter->in, in), lace_subset_at(&filter->out, out));
    return lace_filter_value(filter->weight, filter->type, place);
}

#endif
