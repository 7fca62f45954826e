/* Tells whether weights on the host have changed, in a tenth of the time that packing them takes.
 */
#ifndef LACE_RUNTIME_FINGERPRINT_H
#define LACE_RUNTIME_FINGERPRINT_H

#include "net/engine.h"

/* Of the engine's `weights`. It is never 0. `layouts` may be NULL. */
uint64_t lace_weights_fingerprint(const lace_engine *engine, const lace_weight_layout *layouts);

#endif
