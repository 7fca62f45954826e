/* The inside of engines and feeds, for the code that prepares, runs and trains with them. */
#ifndef LACE_NET_EXECUTION_H
#define LACE_NET_EXECUTION_H

#include "net/engine.h"
#include "net/graph.h"

/* A layer's part in a stage: layers that one kernel computes. The last describes it. */
typedef struct lace_stage {
    const lace_layer *head;     /* whose kernel computes this layer; NULL if it is not needed */
    const lace_layer *norm;     /* folded into the head's filter, or NULL */
    const lace_layer *residual; /* added to the result, or NULL */
    int32_t readers;            /* how often its output is read; 0 unless the stage ends here */
    bool wants_gradient;        /* whether a weight at or before this layer is learnt */
} lace_stage;

/* Which rows a feed's output has. */
typedef enum lace_output_rows {
    LACE_ROWS_BY_SITE,   /* the output's own */
    LACE_ROWS_BY_SAMPLE, /* of a field of size 1 */
    LACE_ROWS_BY_INPUT,  /* the input's, to whose sites the output is moved */
    LACE_ROWS_BY_COVER   /* the input's, each from the coarser or finer site that it lies in */
} lace_output_rows;

struct lace_feed {
    const lace_engine *engine;
    lace_device device;
    lace_geometry geometry;
    lace_pass pass;
    bool ready, on_device;
    const lace_layer *wanted;

    /* The sites of the caller's rows, and how those fall on them; a dense batch has no merge. */
    const lace_sites *row_sites;
    lace_merge merge;
    bool merged;
    lace_matrix input;

    /* By layer index, up to the wanted one. */
    lace_placement *placements;
    lace_stage *stages;

    lace_output_rows output_rows;
    const lace_map *output_move;

    /* For the learner. */
    lace_loss loss; /* the labels' part of it */
    double loss_divisor;
    int32_t *scratch;
    int64_t scratch_capacity;
};

struct lace_engine {
    lace_model *model;
    lace_device device;
    uint64_t seed;
    lace_pool lasting; /* weights and constants, and the learner's arrays */
    float *weights;    /* on the host, the model's own until lace_engine_own_weights */
    char *constants;

    /* Packed filters serve every evaluation of one layer until the weights change. */
    lace_pool weight_pool;
    lace_filter *filters, *filter_list; /* by layer index, and without gaps */
    const lace_layer *packed_for;

    lace_tensor **outputs, **inputs; /* by layer index, and for one layer's call */
    float *host_output;
    int64_t host_capacity;
};

/* How many rows the feed's output has. */
int64_t lace_feed_output_rows(const lace_feed *feed);
/* Copies host memory to the feed's device. NULL stays NULL. */
lace_status lace_feed_upload(lace_feed *feed, const void *host, int64_t count, size_t item_bytes,
                             const void **copy);

/* Writes [count, 1 + dims] coordinates to the host. */
lace_status lace_sites_download(lace_device *device, const lace_sites *sites, int32_t *host);

/* Whether the pass would give the same if inactive sites were active and held the background.
 * If so, `widest` is the most channels of a filter whose work depends on that. */
bool lace_pass_ignores_activity(const lace_feed *feed, int32_t *widest);
/* The parts of lace_feed_prepare, in order. The first leaves the features to bring in later, as
 * that needs the number of sites. */
typedef struct lace_intake {
    const float *features; /* on the device */
    int64_t rows;
    bool merged;
} lace_intake;
lace_status lace_feed_take_in(lace_feed *feed, const lace_batch *batch, lace_intake *intake);
lace_status lace_feed_place(lace_feed *feed);
lace_status lace_feed_fuse(lace_feed *feed);

/* Sees the output of each stage. */
typedef struct lace_observer {
    lace_status (*see)(void *context, const lace_layer *layer, const lace_tensor *output);
    void *context;
} lace_observer;

/* Runs the feed's layers. The caller zeroes `run`, then in training sets its gradients and
 * sharing. Whatever happens, lace_engine_finish must follow. */
lace_status lace_engine_forward(lace_engine *engine, lace_feed *feed, const lace_observer *observer,
                                lace_run *run, lace_tensor **output);
/* Lets the feed be prepared again once the work queued so far is done. Gives back `status`. */
lace_status lace_engine_finish(lace_engine *engine, lace_feed *feed, lace_status status);
/* Downloads the first `rows` rows of x, or those that `index` names, into `host_output`. */
lace_status lace_engine_download(lace_engine *engine, lace_matrix x, const int32_t *index,
                                 int64_t rows);

/* Gives the engine a copy of the weights that it may change, unless it has one. */
lace_status lace_engine_own_weights(lace_engine *engine);

#endif
