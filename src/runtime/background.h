/* Views that end in a row for a ground background, for a graph that is part of a larger network. */
#ifndef LACE_RUNTIME_BACKGROUND_H
#define LACE_RUNTIME_BACKGROUND_H

#include "net/feed.h"

/* As lace_feed_prepare, lace_engine_deliver of a result by site, and lace_engine_input_gradient. */
lace_status lace_prepare_with_background(lace_feed *feed, const lace_batch *batch,
                                         const lace_pass *pass);
lace_status lace_deliver_with_background(lace_engine *engine, int32_t result, lace_view *view);
lace_status lace_input_gradient_with_background(lace_engine *engine, const lace_feed *feed,
                                                lace_view *view);

#endif
