/* Running a batch in parts that fit a memory limit: sample by sample, and within a sample in boxes
 * that overlap by the network's reach. */
#ifndef LACE_RUNTIME_TILES_H
#define LACE_RUNTIME_TILES_H

#include "runtime/raw_points.h"
#include "runtime/runner.h"

/* Whether the runner's requests, for this batch and these views, can be met in parts. */
bool lace_tiles_possible(const lace_runner *runner, const lace_batch *batch,
                         const lace_view *outputs, int32_t count);
/* As lace_runner_run. Memory that it lends is from `host`. */
lace_status lace_tiles_run(lace_runner *runner, const lace_encoded_batch *whole, lace_pass pass,
                           lace_pool *host, lace_view *outputs, int32_t count);

#endif
