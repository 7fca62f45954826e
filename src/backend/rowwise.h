/* Arithmetic between two tensors, and norms within a row or a sample. */
#ifndef LACE_BACKEND_ROWWISE_H
#define LACE_BACKEND_ROWWISE_H

#include "backend/curves.h"
#include "backend/operands.h"

typedef enum lace_operator { LACE_SUBTRACT, LACE_MULTIPLY, LACE_DIVIDE } lace_operator;
typedef enum lace_wanted { LACE_VALUE, LACE_GRADIENT_OF_A, LACE_GRADIENT_OF_B } lace_wanted;

/* Writes `a op b`, or a gradient of it. Either may have one channel, which stands for all. */
struct lace_arithmetic {
    lace_operator op;
    lace_wanted wanted;
    lace_matrix a, b;
    lace_matrix dy; /* for a gradient */
    lace_matrix result;
    bool accumulate; /* add to the result instead of overwriting it */
};

/* One term of the result, for floats or vectors of them. */
#define LACE_ARITHMETIC_TERM(job, a, b, dy)                                                        \
    ((job).wanted == LACE_VALUE ? ((job).op == LACE_SUBTRACT   ? (a) - (b)                         \
                                   : (job).op == LACE_MULTIPLY ? (a) * (b)                         \
                                                               : (a) / (b))                        \
     : (job).wanted == LACE_GRADIENT_OF_A                                                          \
         ? ((job).op == LACE_SUBTRACT   ? (dy)                                                     \
            : (job).op == LACE_MULTIPLY ? (dy) * (b)                                               \
                                        : (dy) / (b))                                              \
         : ((job).op == LACE_SUBTRACT   ? -(dy)                                                    \
            : (job).op == LACE_MULTIPLY ? (dy) * (a)                                               \
                                        : -(dy) * ((a) / (b)) / (b)))

LACE_INLINE int32_t lace_arithmetic_channels(const struct lace_arithmetic *job) {
    return job->a.channels > job->b.channels ? job->a.channels : job->b.channels;
}

/* y = (x - mean) / sqrt(variance + eps) * scale + shift + residual, with the mean and the variance
 * of each unit's groups of consecutive channels. A unit is a row or, with a layout, a sample.
 * Backward reads x and the scale, and leaves dy as it is. */
struct lace_row_norm {
    lace_matrix x, y;
    lace_matrix residual; /* optional */
    int32_t groups;
    float eps;
    const float *scale, *shift; /* [channels] */
    struct lace_layout layout;  /* absent if it has no `extents` */
};

LACE_INLINE int64_t lace_norm_units(const struct lace_row_norm *norm) {
    return norm->layout.extents ? norm->layout.samples : norm->x.rows;
}

/* The values that are normalised together. */
typedef struct lace_norm_block {
    int64_t first_row, end_row, first_channel, width;
} lace_norm_block;

LACE_INLINE lace_norm_block lace_norm_block_of(const struct lace_row_norm *norm, int64_t unit,
                                               int64_t group) {
    const lace_extent *samples = norm->layout.extents;
    const int64_t width = norm->x.channels / norm->groups;
    const lace_norm_block block = {samples ? samples[unit].first : unit,
                                   samples ? samples[unit].end : unit + 1, group * width, width};
    return block;
}

LACE_INLINE int64_t lace_block_values(lace_norm_block block) {
    return (block.end_row - block.first_row) * block.width;
}

#endif
