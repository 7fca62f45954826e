/* Preparing a batch for training: checking its labels and putting them beside its geometry. */
#ifndef LACE_TRAIN_LABELS_H
#define LACE_TRAIN_LABELS_H

#include "train/learner.h"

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

#endif
