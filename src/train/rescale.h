/* The rescale pass: it moves each layer's activations toward unit size, and has the next layer undo
 * that, so that a network of ReLU-like layers computes what it did before. */
#ifndef LACE_TRAIN_RESCALE_H
#define LACE_TRAIN_RESCALE_H

#include "train/learner.h"

lace_status lace_learner_rescale(lace_learner *learner, lace_feed *feed);

#endif
