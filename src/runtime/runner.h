/* An engine and its feed, run on a caller's batch for the views that the caller names. */
#ifndef LACE_RUNTIME_RUNNER_H
#define LACE_RUNTIME_RUNNER_H

#include "net/results.h"

/* Start from {0}, with `engine` set. */
typedef struct lace_runner {
    lace_engine *engine;
    lace_feed *feed; /* made when it is first needed */
    lace_run run;

    /* Of the call in hand: a delivery for each view, and the distinct values that they need. */
    lace_delivery *deliveries;
    lace_request *requests;
    int32_t request_count;
    int64_t delivery_capacity, request_capacity;
} lace_runner;

/* Frees the engine too. */
void lace_runner_close(lace_runner *runner);
/* Gives back the pools of the engine and the feed. */
void lace_runner_trim(lace_runner *runner);

/* Makes the feed, and if any view is on the GPU puts the work in the order of the caller's stream.
 */
lace_status lace_runner_join(lace_runner *runner, const lace_batch *batch, const lace_view *outputs,
                             int32_t count);
/* What a view's name asks for: an output (NULL for the first), or else a layer by its sites. */
lace_status lace_request_named(const lace_model *model, const char *name, lace_request *request,
                               bool *coords);
/* Notes what the views ask for. With `layers`, their names are layers' even where outputs share
 * them. */
lace_status lace_runner_ask(lace_runner *runner, const lace_view *outputs, int32_t count,
                            bool layers);
/* The position of a request among those in hand, or -1. */
int32_t lace_runner_find(const lace_runner *runner, const lace_request *request);
/* Prepares the batch for those requests, runs it and fills the views. */
lace_status lace_runner_run(lace_runner *runner, const lace_batch *batch, lace_pass pass,
                            lace_view *outputs, int32_t count);

#endif
