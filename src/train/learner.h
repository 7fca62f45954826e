/* Training steps: the loss, the gradients and the optimiser, on an engine's weights. */
#ifndef LACE_TRAIN_LEARNER_H
#define LACE_TRAIN_LEARNER_H

#include "train/distributed/exchange.h"
#include "train/settings.h"

typedef struct lace_learner lace_learner;

/* Free the learner before its engine. The engine may predict between steps. */
lace_status lace_learner_create(lace_engine *engine, lace_learner **learner);
void lace_learner_free(lace_learner *learner);
/* From now on each batch is split between a team's learners, which all make the same calls. */
void lace_learner_share(lace_learner *learner, lace_exchange *exchange);

/* The batch that a process has a part of. */
typedef struct lace_whole_batch {
    int32_t samples, first_sample; /* in all, and before this part */
    const int32_t *labels;         /* [samples], for index learning */
} lace_whole_batch;

/* Prepares a labelled batch as step `step` of the run. Like lace_feed_prepare, it may run on
 * another thread during a step. */
lace_status lace_learner_prepare(const lace_learner *learner, lace_feed *feed,
                                 const lace_batch *batch, int64_t step);
lace_status lace_learner_prepare_part(const lace_learner *learner, lace_feed *feed,
                                      const lace_batch *batch, int64_t step,
                                      const lace_whole_batch *whole);
/* Queues a step on a prepared feed, which may be prepared again as soon as this returns. */
lace_status lace_learner_step(lace_learner *learner, lace_feed *feed, double rate);
/* Runs a rescale pass on a prepared feed. */
lace_status lace_learner_rescale(lace_learner *learner, lace_feed *feed);
/* Waits for the steps queued, and gives the sums since the last call. Fails with
 * LACE_ERROR_DIVERGED, naming the step and the layer, if training has stopped for that; the
 * weights are then those that the step began with. */
lace_status lace_learner_tally(lace_learner *learner, lace_tally *tally);
/* After that failure, the first batch of the update that failed; else -1. */
int64_t lace_learner_failed_step(const lace_learner *learner);
/* Fails, naming the first layer whose output on a prepared feed is not finite, if there is one. */
lace_status lace_learner_diagnose(lace_learner *learner, lace_feed *feed);

/* Everything but the weights that later steps depend on, as floats for a checkpoint. */
int64_t lace_learner_state_count(const lace_learner *learner);
lace_status lace_learner_state_get(lace_learner *learner, float *state);
lace_status lace_learner_state_set(lace_learner *learner, const float *state);

#endif
