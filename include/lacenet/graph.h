/* Forward and backward for a whole network, on weights that the caller owns, for frameworks that
 * bring their own losses and optimisers. See docs/embedding.md. */
#ifndef LACENET_GRAPH_H
#define LACENET_GRAPH_H

#include "lacenet/session.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A model's layers on one device, without its weights. For one thread at a time. */
typedef struct lace_graph lace_graph;
/* A forward pass that awaits its backward one. Any number may be pending at once. */
typedef struct lace_pending lace_pending;

/* How one of the caller's tensors lies in memory. Zeros mean as in the model. */
typedef struct lace_weight_layout {
    /* Float16 or bfloat16 for a filter's weight and bias, which are then alike; and for all four
     * tensors of a batch norm that prediction folds into one. Gradients are float32. */
    lace_array_type type;
    /* For a filter's weight and its gradient: values from one tap, input and output to the next.
     * They leave no gaps. */
    int64_t strides[3];
    bool fixed; /* for a running mean: its norm goes by the running statistics even in training */
} lace_weight_layout;

typedef struct lace_forward_options {
    size_t size;
    /* One for each of lace_model_tensors, in that order: float32 on the graph's device, on a
     * 16-byte boundary. They must not change until the backward pass is done. */
    float *const *weights;
    /* If it is not 0 and is as in the last call, so are the weights, which are not packed again.
     * With 0, the CPU looks whether they have changed. */
    uint64_t weights_version;
    /* Norms go by the batch and update their running statistics, and dropout drops. */
    bool training;
    uint64_t draw;        /* keys the random layers, with the compute's seed */
    bool input_gradients; /* whether backward may be asked for them */

    /* NULL, or one for each weight. They too must last until the backward pass is done. */
    const lace_weight_layout *layouts;
    /* NULL, or [inputs, 4]: fields in the place of the network's "size" and its inputs'. */
    const int32_t *sizes;
    /* Rows that share a site give LACE_ERROR_UNSUPPORTED, before anything has changed. */
    bool distinct_rows;
    /* With a ground background, "features" and outputs by site end in a row for it, as their
     * gradients do. */
    bool background_rows;
    /* For an allocator that caches: GPU memory goes back to it when the pass ends. */
    bool returns_memory;
    /* Optional. Sets each output's `data`, once its `rows` and `columns` are set; or gives false.
     */
    bool (*make_room)(void *context, lace_view *outputs, int32_t count);
    void *context;
} lace_forward_options;

typedef struct lace_backward_options {
    size_t size;
    /* Named as forward's outputs were. One that is left out counts as zero. */
    const lace_view *output_gradients;
    int32_t output_count;
    /* Laid out as the weights, and overwritten. NULL, for one or for all, leaves it out. */
    float *const *weight_gradients;
    /* Named as the batch's views were, and filled as forward's outputs are. */
    lace_view *input_gradients;
    int32_t input_count;
} lace_backward_options;

LACE_API lace_status lace_graph_create(const lace_model *model, const lace_compute *compute,
                                       const lace_resources *resources, lace_graph **graph);
/* As lace_session_run, but without raw points, and values that are not finite pass through. Memory
 * that it lends lasts as long as `*pending`, or with NULL for that until the graph's next call. */
LACE_API lace_status lace_graph_forward(lace_graph *graph, const lace_batch *batch,
                                        const lace_forward_options *options, lace_view *outputs,
                                        int32_t count, lace_pending **pending);
/* The field of an output or a layer in the latest forward pass; zeros if it has no size. */
LACE_API lace_status lace_graph_size(const lace_graph *graph, const char *name, int32_t size[4]);
/* Once for each forward pass. */
LACE_API lace_status lace_graph_backward(lace_pending *pending,
                                         const lace_backward_options *options);
/* With or without a backward pass. The graph keeps the memory for later ones. */
LACE_API void lace_pending_free(lace_pending *pending);
/* Passes that are still pending go with it. */
LACE_API void lace_graph_free(lace_graph *graph);

#ifdef __cplusplus
}
#endif
#endif
