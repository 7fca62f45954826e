/* Preparing batches ahead of the device. While a GPU computes, other threads encode the next
 * batches and build their geometry. A CPU has no cores to spare, so there the two take turns. */
#ifndef LACE_COMMANDS_PIPELINE_H
#define LACE_COMMANDS_PIPELINE_H

#include "datasets/dataset.h"
#include "net/prepare.h"
#include "net/results.h"

/* One batch in flight. The arrays have room for the pipeline's batch size. */
typedef struct lace_slot {
    lace_batcher *batcher;
    lace_feed *feed;
    int64_t *indices;
    uint64_t *keys;
    lace_filled_batch filled;
    lace_feed_costs costs;
} lace_slot;

typedef lace_status lace_slot_task(void *context, lace_slot *slot, int64_t number);

typedef struct lace_pipeline lace_pipeline;

/* Free it before the engine and the dataset, even if this fails. */
lace_status lace_pipeline_create(lace_engine *engine, const lace_dataset *dataset,
                                 int32_t batch_size, lace_pipeline **pipeline);
void lace_pipeline_free(lace_pipeline *pipeline);

/* For each number in [first, end), runs `prepare` on any thread, then `consume` on this one, in
 * order. Stops at the first failure in that order. */
lace_status lace_pipeline_run(lace_pipeline *pipeline, int64_t first, int64_t end,
                              lace_slot_task *prepare, lace_slot_task *consume, void *context);

/* Fills the slot with its first `count` indices, augmented by its keys if asked. */
lace_status lace_slot_fill(lace_slot *slot, int32_t count, bool augmented);
/* Passes on the status of preparing its feed. A failure is given its place in the data. */
lace_status lace_slot_blame(const lace_slot *slot, const lace_dataset *dataset, lace_status status);

#endif
