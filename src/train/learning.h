/* The inside of a learner. */
#ifndef LACE_TRAIN_LEARNING_H
#define LACE_TRAIN_LEARNING_H

#include "net/execution.h"
#include "train/learner.h"

struct lace_learner {
    lace_engine *engine;
    lace_train_settings settings;
    bool scales_loss;

    /* On the device, laid out as the weights are. Those that are not needed are NULL. */
    float *gradients, *accumulated, *first, *second;
    lace_tally *tally;

    lace_update_part *parts;
    const lace_layer **part_layers;
};

#endif
