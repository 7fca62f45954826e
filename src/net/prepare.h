/* Making a feed ready for a run. */
#ifndef LACE_NET_PREPARE_H
#define LACE_NET_PREPARE_H

#include "net/feed.h"

/* Checks the batch, copies it to the device and builds the geometry that reads no features. A dense
 * batch runs sparsely if that gives the same result for less. The caller may then reuse the batch's
 * memory on the host; views on the GPU are read in the order of the feed's queue. */
lace_status lace_feed_prepare(lace_feed *feed, const lace_batch *batch, const lace_pass *pass);
/* Builds the geometry that follows from a layer's choice of sites. */
lace_status lace_feed_choose(lace_feed *feed, const lace_layer *layer, const lace_tensor *choice);

#endif
