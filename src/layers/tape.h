/* One run of a network: its tensors, and the tape of steps that carries gradients back.
 * A tensor's memory returns to the pool when its last holder lets go, so a run needs only as much
 * as is alive at once.
 *
 * A step may have a claim on a tensor instead of holding it: it needs the values only on the way
 * back, and looks them up then. Norms and concatenations are cheap to make again from their
 * inputs, so where memory is scarce a claim does not keep their results. */
#ifndef LACE_LAYERS_TAPE_H
#define LACE_LAYERS_TAPE_H

#include "backend/backend.h"
#include "lacenet/graph.h"

typedef struct lace_placement lace_placement;

typedef struct lace_tensor {
    const lace_sites *sites;
    lace_subset channels; /* which of the layer's channels its columns are */
    lace_matrix values;   /* `data` is NULL once nothing holds it */
    lace_matrix gradient; /* `data` is NULL until some step gives one */
    lace_moments moments; /* for a batch norm that alone reads it, and gives them back */
    int32_t holders, claims;
    struct lace_step *maker; /* the last of the steps that can make it again, or NULL */
    int32_t remaking_depth;  /* the longest chain of tensors to make for that, itself included */
    bool wants_gradient;
    float scale; /* unless it is 0, `values` are int8, of which 1 stands for this */
} lace_tensor;

typedef struct lace_run {
    lace_device *device;
    bool ground;
    bool training;                            /* it records the tape */
    bool evaluating;                          /* and yet norms and dropout act as in prediction */
    bool forgets;                             /* or, as no backward pass follows, it does not */
    const lace_weight_layout *layouts;        /* NULL, or as `weights` */
    float *const *weights, *const *gradients; /* by a parameter's index */
    const char *constants;
    lace_pool *weight_pool;           /* for what lasts as long as the packed filters */
    const lace_placement *placements; /* by layer index */
    const lace_filter *filters;       /* by layer index, packed */
    const float *host_weights; /* for `int8` layers: the model's, at the parameters' offsets */
    struct lace_int8_packing *int8_packings; /* by layer index */
    int64_t first_sample;
    const lace_sharing *norm_sharing;
    int32_t layer;          /* the last of those being computed */
    struct lace_step *tape; /* the latest step */
    /* The latest that could have been let go. The way back would begin by making them again. */
    lace_tensor *spared[2];
} lace_run;

/* `gradients` comes with dy, and with dx if the step's input wants one. */
typedef lace_status lace_backward(lace_run *run, struct lace_step *step, lace_gradients *gradients);

enum { LACE_KEEP_INPUT = 1, LACE_KEEP_OUTPUT = 2 };

typedef struct lace_step {
    lace_backward *backward;
    lace_tensor *input;  /* gets dx; may be NULL */
    lace_tensor *output; /* gives dy */
    /* After `backward`, dy itself is added to these tensors' gradients. */
    lace_tensor *bypass[2];
    unsigned keeps;  /* whose values `backward` reads */
    bool learns;     /* it has weights, so it must run even if no tensor wants a gradient */
    bool overwrites; /* `backward` cannot add to dx, so the tape does */
    bool claims;     /* what it keeps may have moved by then */
    /* Optional: writes its part of the output again, from `input` and `bypass[0]`. */
    lace_status (*remake)(lace_run *run, struct lace_step *step);
    int32_t layer;
    void *operands;
    struct lace_step *earlier;
} lace_step;

static inline lace_weight_layout lace_run_layout(const lace_run *run, int32_t tensor) {
    return run->layouts ? run->layouts[tensor] : (lace_weight_layout){0};
}

/* Makes a tensor with one holder. */
lace_status lace_tensor_create(lace_run *run, const lace_sites *sites, lace_subset channels,
                               lace_tensor **tensor);
lace_status lace_tensor_create_as(lace_run *run, const lace_sites *sites, lace_subset channels,
                                  bool bf16, lace_tensor **tensor);
lace_tensor *lace_tensor_hold(lace_tensor *tensor);
void lace_tensor_release(lace_run *run, lace_tensor *tensor);
/* Gives the place for a tensor's gradient, and whether something is there to add to. */
lace_status lace_tensor_gradient(lace_run *run, lace_tensor *tensor, lace_matrix *gradient,
                                 bool *accumulate);

static inline lace_subset lace_all_channels(int32_t count) {
    return (lace_subset){count, count, NULL};
}

/* Puts a step on the tape, with a copy of its operands, if any gradient depends on it. */
lace_status lace_tape_record(lace_run *run, lace_step step, const void *operands, size_t bytes);
/* Says that `count` steps with a `remake` have just made the tensor. */
void lace_tape_allow_remaking(lace_run *run, lace_tensor *tensor, int32_t count);
/* Takes over a matrix from the device's pool as a share of the tensor's gradient. */
lace_status lace_tensor_seed(lace_run *run, lace_tensor *tensor, lace_matrix gradient);
/* Runs the steps from the latest to the first, but for those that no seed reaches. */
lace_status lace_tape_rewind(lace_run *run);
/* Runs just enough of them to finish the gradients of a layer and of those after it. */
lace_status lace_tape_rewind_to(lace_run *run, int32_t layer);

#endif
