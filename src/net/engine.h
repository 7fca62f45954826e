/* Running a model on a device. A feed holds one batch and its geometry on a queue of its own, so
 * one thread can prepare a feed while another runs the engine on the previous one. */
#ifndef LACE_NET_ENGINE_H
#define LACE_NET_ENGINE_H

#include "backend/backend.h"
#include "net/model.h"

typedef struct lace_engine lace_engine;
typedef struct lace_feed lace_feed;

enum { LACE_LAST_LAYER = -1 };

/* What a batch is prepared for. */
typedef struct lace_pass {
    bool training;
    /* Keys the random layers. In training, the batch's number in the whole run. */
    uint64_t draw;
    /* Where this batch starts within one that is split between processes. */
    int64_t first_sample;
    /* The layer whose output is wanted, or LACE_LAST_LAYER. */
    int32_t layer;
    /* Give a row for each active site of that layer, in the order of lace_feed_sites. */
    bool by_site;

    /* Set by the learner. */
    uint64_t channel_draw; /* keys batchwise dropout, which stays put while gradients add up */
    bool logits;           /* leave out the last activation, for the loss to apply */
    lace_subset classes;   /* if it has an index, on the host: the only outputs to compute */
} lace_pass;

typedef struct lace_feed_costs {
    double multiply_adds; /* useful ones, of a forward pass */
    /* Summed over the layers' outputs. `field_sites` is 0 if the field has no size. */
    double active_sites, field_sites;
} lace_feed_costs;

lace_status lace_engine_create(const lace_model *model, const lace_compute *compute,
                               lace_engine **engine);
void lace_engine_free(lace_engine *engine);
lace_device *lace_engine_device(lace_engine *engine);
/* Makes a model of the weights on the device. */
lace_status lace_engine_model(lace_engine *engine, lace_model **model);

/* Free feeds before their engine. */
lace_status lace_feed_create(lace_engine *engine, lace_feed **feed);
void lace_feed_free(lace_feed *feed);
/* Whether later batches have their coordinates and features on the device, unchecked. */
void lace_feed_set_on_device(lace_feed *feed, bool on_device);
/* Checks the batch, copies it to the device and builds its geometry. A dense batch runs sparsely
 * if that gives the same result for less. The caller may then reuse the batch's memory. */
lace_status lace_feed_prepare(lace_feed *feed, const lace_batch *batch, const lace_pass *pass);
/* Waits for the device: call it now and then, not at each step. */
lace_status lace_feed_measure(lace_feed *feed, lace_feed_costs *costs);
/* The most device memory that the feed and its engine have had in use, weights included. */
size_t lace_feed_peak_bytes(const lace_feed *feed);
/* Downloads the [count, 1 + dims] sites of a layer's output, to release with lace_free. */
lace_status lace_feed_sites(lace_feed *feed, int32_t layer, int32_t **coords, int64_t *count);

/* Runs a feed prepared for evaluation, as often as wanted. The output is on the host and lasts
 * until the engine's next run. With NULL it is left on the device, and nothing waits. */
lace_status lace_engine_predict(lace_engine *engine, lace_feed *feed, lace_output *output);

/* Checks a batch in host memory against the field and channels of `info`, as a feed does. */
lace_status lace_batch_check(const lace_model_info *info, const lace_batch *batch);

#endif
