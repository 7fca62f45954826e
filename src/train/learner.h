/* Training steps: the loss, the gradients and the optimiser, on an engine's weights. */
#ifndef LACE_TRAIN_LEARNER_H
#define LACE_TRAIN_LEARNER_H

#include "net/forward.h"
#include "train/distributed/exchange.h"
#include "train/settings.h"

typedef struct lace_learner {
    lace_engine *engine;
    lace_train_settings settings;
    bool scales_loss;
    lace_exchange *exchange; /* NULL for a process that is alone */
    int64_t latest_step, failed_step;
    lace_request *requests; /* one for each loss */

    /* On the device, laid out as the weights are. Those that are not needed are NULL. */
    float *gradients, *accumulated, *first, *second;
    float **gradient_table;
    /* One for each loss, on the device and as last read. The first also has the optimiser's counts.
     */
    lace_tally *tallies, *read_tallies;

    lace_update_part *parts;
    const lace_layer **part_layers;
} lace_learner;

/* A loss's labels, beside a feed's geometry. */
typedef struct lace_labels {
    lace_loss loss; /* their part of it */
    double divisor;
} lace_labels;

#define LACE_DIVERGENCE_ADVICE "check the data, lower \"lr\" or set \"clip\""

/* Free the learner before its engine. The engine may predict between steps. */
lace_status lace_learner_create(lace_engine *engine, lace_learner **learner);
void lace_learner_free(lace_learner *learner);
/* From now on each batch is split between a team's learners, which all make the same calls. */
void lace_learner_share(lace_learner *learner, lace_exchange *exchange);

/* Queues a step on a prepared feed, which may be prepared again as soon as this returns. */
lace_status lace_learner_step(lace_learner *learner, lace_feed *feed, double rate);
/* Waits for the steps queued, and gives each loss's sums since the last call. Fails with
 * LACE_ERROR_DIVERGED, naming the step and the layer, if training has stopped for that; the
 * weights are then those that the step began with. */
lace_status lace_learner_tally(lace_learner *learner, const lace_tally **tallies);
/* After that failure, the first batch of the update that failed; else -1. */
int64_t lace_learner_failed_step(const lace_learner *learner);

/* What a training pass starts from. */
lace_run lace_learner_run(const lace_learner *learner);
/* Replaces values on the host by their sums over the team, if there is one. */
lace_status lace_learner_sum(const lace_learner *learner, double *values, int64_t count);

/* Everything but the weights that later steps depend on, as floats for a checkpoint. */
int64_t lace_learner_state_count(const lace_learner *learner);
lace_status lace_learner_state_get(lace_learner *learner, float *state);
lace_status lace_learner_state_set(lace_learner *learner, const float *state);

#endif
