/* The arithmetic pass: packing the filters, and running a feed's stages in order. */
#ifndef LACE_NET_FORWARD_H
#define LACE_NET_FORWARD_H

#include "net/feed.h"

/* Sees the output of each stage. */
typedef struct lace_observer {
    lace_status (*see)(void *context, const lace_layer *layer, const lace_tensor *output);
    void *context;
} lace_observer;

/* Runs the feed's layers, and leaves the engine's `results` with one holder each. The caller zeroes
 * `run`, then in training sets its sharing, and its gradients before it rewinds the tape. Whatever
 * happens, lace_engine_finish must follow. */
lace_status lace_engine_forward(lace_engine *engine, lace_feed *feed, const lace_observer *observer,
                                lace_run *run);
/* Lets the feed be prepared again once the work queued so far is done. Gives back `status`. */
lace_status lace_engine_finish(lace_engine *engine, lace_feed *feed, lace_status status);

#endif
