/* Writing a run's results where the caller wants them, in the rows that it expects. */
#ifndef LACE_NET_RESULTS_H
#define LACE_NET_RESULTS_H

#include "net/forward.h"

/* What one view is to hold. */
typedef struct lace_delivery {
    int32_t result;
    bool coords; /* the result's sites, not its values */
    /* On the device. For a view of int32: each class's id, or NULL for their numbers. */
    const int32_t *class_ids;
    /* On the device, where some of the caller's points have no row in the batch: the row of each,
     * or -1. */
    const int32_t *picks;
    int64_t pick_count;
} lace_delivery;

/* Checks that a view has room for a matrix of this shape, or lends it some from `pool`, or with
 * NULL from the device's own. `rows` is then set. */
lace_status lace_view_make_room(lace_device *device, lace_pool *pool, lace_view *view, int64_t rows,
                                int32_t columns);
/* Gathers into such a view, on the host or the device. The gather's own `to` is not used. */
lace_status lace_engine_export(lace_engine *engine, lace_row_gather gather, const lace_view *view);
/* As lace_session_run describes it, after lace_engine_forward. */
lace_status lace_engine_deliver(lace_engine *engine, const lace_feed *feed,
                                const lace_delivery *delivery, lace_view *view);

/* Runs a feed prepared for evaluation, as often as wanted. `outputs`, one for each result, are on
 * the host until the engine's next run. With NULL they stay on the device, and nothing waits. */
lace_status lace_engine_predict(lace_engine *engine, lace_feed *feed, lace_output *outputs);
/* Downloads the first `rows` rows of x as float32, into the device's `host` pool. */
lace_status lace_engine_download(lace_engine *engine, lace_matrix x, int64_t rows, float **values);

#endif
