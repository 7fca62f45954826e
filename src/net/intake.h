/* Finding the sites of a batch's inputs, and bringing their values in. */
#ifndef LACE_NET_INTAKE_H
#define LACE_NET_INTAKE_H

#include "net/feed.h"

/* Leaves the values to bring in later, as that needs the number of sites. `widest` is as
 * lace_pass_ignores_activity gives it. */
lace_status lace_feed_take_in(lace_feed *feed, const lace_batch *batch, int32_t widest);
/* Waits for the device, and fails if a value is not finite. */
lace_status lace_feed_check_values(lace_feed *feed);
lace_status lace_feed_import(lace_feed *feed);

#endif
