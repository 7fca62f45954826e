/* The geometry pass: the sites, channels and maps of the layers, before their arithmetic. */
#ifndef LACE_NET_PLACE_H
#define LACE_NET_PLACE_H

#include "net/feed.h"

/* Whether the pass would give the same if inactive sites were active and held the background.
 * If so, `widest` is the most channels of a filter whose work depends on that. */
bool lace_pass_ignores_activity(const lace_feed *feed, int32_t *widest);
/* For every layer, since it does not depend on the sites. */
lace_status lace_feed_choose_channels(lace_feed *feed);
/* Asks the geometry for what a segment's layers and results need. `choice` is the last input of the
 * layer that begins it, or NULL for the first segment. */
lace_status lace_feed_place(lace_feed *feed, int32_t segment, const lace_tensor *choice);

#endif
