/* What a network's "input" section leaves to its training data, and the model then remembers. */
#ifndef LACE_DATA_SETTLE_H
#define LACE_DATA_SETTLE_H

#include "data/source.h"

#include <jansson.h>

/* Records the encoder's revision and, for images, the "colors" and "white" that all of the source
 * needs. */
lace_status lace_input_settle(json_t *network, const lace_source *source, int threads);

#endif
