/* What the arithmetic kernels are given. Pointers are on the device unless a comment says not.
 *
 * With a ground background a tensor has one row more than it has sites: the last, the background.
 * Kernels tell by `rows`. Any count may be 0. Outputs hold rubbish on entry and overlap no input.
 * Gradients of weights are float32, compact where there are subsets, and are overwritten. */
#ifndef LACE_BACKEND_OPERANDS_H
#define LACE_BACKEND_OPERANDS_H

#include "backend/activation.h"
#include "backend/sites.h"
#include "backend/update.h"
#include "backend/view.h"

#include <stddef.h>

typedef enum lace_dtype { LACE_F32, LACE_F16, LACE_BF16 } lace_dtype;

LACE_INLINE size_t lace_dtype_bytes(lace_dtype dtype) { return dtype == LACE_F32 ? 4 : 2; }

LACE_INLINE lace_array_type lace_dtype_array_type(lace_dtype dtype) {
    if (dtype == LACE_F32) return LACE_ARRAY_FLOAT32;
    return dtype == LACE_F16 ? LACE_ARRAY_FLOAT16 : LACE_ARRAY_BFLOAT16;
}

/* Row after row without gaps, of the device's dtype, starting on a 16-byte boundary.
 * An optional one is absent when `data` is NULL. */
typedef struct lace_matrix {
    void *data;
    int64_t rows;
    int32_t channels;
    bool bf16; /* instead of the device's float32; only where `takes_bf16` allows it */
} lace_matrix;

/* Rows, and the coarse sites that they lie in: the site at floor(coordinate / width) of the same
 * sample. The rows are the fine sites, or with `through` those that were merged into them. */
typedef struct lace_cover {
    const lace_sites *fine, *coarse;
    const lace_merge *through; /* on the host */
    double width[LACE_MAX_DIMS];
    bool presence; /* only whether that site is active is wanted, as 1 or 0 */
} lace_cover;

LACE_INLINE int64_t lace_cover_rows(const lace_cover *cover) {
    return cover->through ? cover->through->rows : cover->fine->count;
}

/* The sums of each column's values and of their squares, over each of some parts of the rows. */
typedef struct lace_moments {
    float *sums; /* [parts, channels, 2] from the device's pool, or NULL */
    int32_t parts;
} lace_moments;

/* y = activation(filter(x) + residual).
 * Under a ground window ABSENT taps read x's background row, and all taps of y's do.
 * A transposed convolution never has a ground window. */
typedef struct lace_conv {
    const lace_map *map; /* NULL: one tap, each row reads the same row */
    bool transposed;     /* x is on the map's coarse sites and y on its fine ones */
    const lace_filter *filter;
    lace_matrix x, y;
    lace_matrix residual;       /* optional, forward only */
    lace_activation activation; /* one that fuses; backward, one that fuses backward */
    /* On the host, optional and forward only. Where that is cheap, a back end puts y's here, and
     * the caller gives them back. */
    lace_moments *moments;
} lace_conv;

/* The gradients of one kernel, given with the operands of its forward call. `y` among those may
 * be absent if the activation is the identity. */
typedef struct lace_gradients {
    lace_matrix dy;  /* the kernel may overwrite it, if it has an activation to undo */
    lace_matrix dx;  /* optional; includes the background's */
    bool accumulate; /* add to dx instead of overwriting it */
    float *weight;   /* of a filter's weight, a norm's scale or PReLU's slope */
    float *bias;     /* of a filter's bias (NULL if it has none) or a norm's shift */
} lace_gradients;

typedef enum lace_reduction { LACE_REDUCE_AVG, LACE_REDUCE_MAX, LACE_REDUCE_SUM } lace_reduction;

/* Reduces each window, or with no map each sample's sites. A ground window is never summed.
 * A ground window counts the background for every ABSENT tap. Where nothing is counted the
 * result is the background, or zero if there is none. The background row is copied.
 * The first of equal maxima, in tap or row order, takes the gradient. NaN wins a maximum. */
typedef struct lace_pooling {
    const lace_map *map;
    const lace_sites *sites; /* x's */
    lace_reduction reduction;
    lace_matrix x, y; /* backward, only their sizes are given */
    int32_t *choice;  /* for max in training: a value per element of y, for the back end's use */
} lace_pooling;

/* Reduces the rows of `from` that the merge lists for each of y's first `segments` rows, or with no
 * merge copies that many. Each value is made float32 and multiplied by its channel's scale, then
 * summed in double. An empty segment, and any later row of y, is zero.
 * The first of equal maxima is chosen, and NaN wins. */
typedef struct lace_segment_reduce {
    lace_view from;
    const lace_merge *merge; /* on the host */
    int64_t segments;
    lace_reduction reduction;
    const float *scale; /* [channels], or NULL */
    lace_matrix y;
    int32_t *choice; /* optional, for max: receives each element's row of `from`, or -1 */
} lace_segment_reduce;

/* Writes row index[i] of x (row i if NULL) to each row i of `to`; zeros where x has no such row.
 * A `to` of int32 gets a class for each row: the first largest channel, or with one channel whether
 * it is above 0.5. A row with NaN has none, -1, and nor has a softmax's row of zeros. */
typedef struct lace_row_gather {
    lace_matrix x;
    const int32_t *index;
    const int32_t *picks; /* if not NULL, i is first replaced by picks[i]; -1 gives NaN */
    /* For gradients. The row is divided by the size of its segment, given a merge's `first`; or a
     * value is zero unless its `choice` is i; and then multiplied by its channel's scale. */
    const int32_t *shared_by, *choice;
    const float *scale;
    bool replaces_nan, softmax;
    float nan;
    const int32_t *class_ids; /* what to write for each class; NULL for its number */
    lace_view to;
} lace_row_gather;

/* Moves between a tensor on `sites` and a row per sample, channel first and then the axes.
 * Both have a background row or neither has; the flat one's repeats each channel's value. */
typedef struct lace_flattening {
    const lace_sites *sites;
    lace_matrix field, flat;
} lace_flattening;

/* y = activation(x), for any activation. */
typedef struct lace_pointwise {
    lace_activation activation;
    lace_matrix x, y;   /* backward, x is absent if it fuses backward or is a softmax */
    const float *slope; /* PReLU's, [channels.total] */
    lace_subset channels;
} lace_pointwise;

/* Replaces `count` doubles on the device by their sums over all processes. */
typedef struct lace_sharing {
    lace_status (*sum)(void *context, double *values, int64_t count);
    void *context;
} lace_sharing;

/* y = activation(batch_norm(x) + residual), with statistics over the first `active` rows.
 * Training updates the running figures, unless there are fewer than two sites (over all processes
 * if shared): then, as in evaluation, it uses them. A background row is normalised like the
 * others and adds nothing to the statistics, but its gradient flows back through them.
 * Backward, a piecewise linear activation without a residual needs no y: its side is then worked
 * out again from x, and dy is left as it is. */
typedef struct lace_norm {
    lace_matrix x, y;
    lace_matrix residual; /* optional. Backward must leave its gradient in dy, given one */
    int64_t active;
    lace_norm_weights weights;
    float momentum;
    bool training;
    lace_activation activation;  /* as for lace_conv */
    float *saved;                /* training: [4 * channels + 4] that forward leaves for backward */
    const lace_sharing *sharing; /* on the host, or NULL. Weight gradients stay this process's */
    int64_t *batches;            /* optional: forward adds one to it in training */
    lace_array_type type;        /* of the weights' arrays. Halves only on a GPU, in evaluation */
    lace_moments moments;        /* optional: those of the active rows, from the same back end */
} lace_norm;

LACE_INLINE bool lace_norm_finds_sides(const lace_norm *norm) {
    return norm->activation != LACE_IDENTITY && !norm->y.data;
}

/* to[row, to_first + at(c)] = from[row, from_first + c] for each c of `channels`.
 * The other columns of `to` stay as they are. */
typedef struct lace_column_copy {
    lace_matrix from, to;
    int32_t from_first, to_first;
    lace_subset channels;
    bool gather;     /* the subset indexes `from`, not `to` */
    bool accumulate; /* add to what is there */
} lace_column_copy;

/* y = x / (1 - rate) where lace_dropout_keeps, else 0. The background row is copied. */
typedef struct lace_dropout {
    const lace_sites *sites;
    lace_matrix x, y;
    float rate;
    uint64_t key;
    int64_t first_sample; /* added to sample indices, so that a split batch draws as a whole one */
} lace_dropout;

/* A class tree in order of depth. Nodes below `leaves` are the classes. */
typedef struct lace_tree_levels {
    int32_t nodes, leaves, levels;
    const int32_t *parents;     /* [nodes] */
    const int32_t *by_depth;    /* [nodes], the root first */
    const int32_t *level_first; /* [levels + 1], positions in by_depth */
    const int32_t *child_first; /* [nodes + 1], positions in children */
    const int32_t *children;    /* [nodes - 1], rising within each parent */
} lace_tree_levels;

typedef enum lace_loss_kind {
    LACE_LOSS_SOFTMAX, /* cross-entropy of softmax(x) */
    LACE_LOSS_SIGMOID, /* cross-entropy of sigmoid(x), averaged over the channels */
    LACE_LOSS_SQUARED  /* (x - target)^2, averaged over the channels */
} lace_loss_kind;

/* Scores items against rows of x, adds to the tally, and sets dx to the gradient of
 * `factor * tally->loss_scale * sum(weight * loss)`. Rows with no item get zeros.
 * Without targets a label stands for a one-hot row, or with one channel for its own value.
 * A mistake is a label that is not the first largest channel; with one channel, one on the wrong
 * side of 0 (sigmoid) or 0.5 (squared), which themselves count as label 0. With targets there are
 * none. dx is optional. */
typedef struct lace_loss {
    lace_loss_kind kind;
    lace_matrix x, dx;
    int64_t items;
    const lace_merge *merge; /* on the host: which items each row has; NULL for item i at row i */
    int64_t sites;           /* rows of x that can have items */
    const int32_t *labels;   /* [items], -1 to leave one out; or NULL */
    const float *targets;    /* [items, channels] if there are no labels; never for softmax */
    const float *weights;    /* [items], or NULL for ones */
    float factor;
    lace_tally *tally;
} lace_loss;

#endif
