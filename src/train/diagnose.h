/* Finding where a step that diverged went wrong, by running it forward again. */
#ifndef LACE_TRAIN_DIAGNOSE_H
#define LACE_TRAIN_DIAGNOSE_H

#include "train/learner.h"

/* Fails, naming the first layer whose output on a prepared feed is not finite, if there is one. */
lace_status lace_learner_diagnose(lace_learner *learner, lace_feed *feed);

#endif
