/* The inside of a learner. */
#ifndef LACE_TRAIN_LEARNING_H
#define LACE_TRAIN_LEARNING_H

#include "net/execution.h"
#include "train/learner.h"

struct lace_learner {
    lace_engine *engine;
    lace_train_settings settings;
    bool scales_loss;
    lace_exchange *exchange; /* NULL for a process that is alone */
    int64_t latest_step, failed_step;

    /* On the device, laid out as the weights are. Those that are not needed are NULL. */
    float *gradients, *accumulated, *first, *second;
    lace_tally *tally;

    lace_update_part *parts;
    const lace_layer **part_layers;
};

#define LACE_DIVERGENCE_ADVICE "check the data, lower \"lr\" or set \"clip\""

/* What a training pass starts from. */
lace_run lace_learner_run(const lace_learner *learner);
/* Replaces values on the host by their sums over the team, if there is one. */
lace_status lace_learner_sum(const lace_learner *learner, double *values, int64_t count);

#endif
