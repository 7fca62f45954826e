/* The "train" section of a network file. */
#ifndef LACE_TRAIN_SETTINGS_H
#define LACE_TRAIN_SETTINGS_H

#include "backend/operands.h"
#include "net/model.h"

typedef enum lace_schedule {
    LACE_SCHEDULE_CONSTANT,
    LACE_SCHEDULE_EXPONENTIAL,
    LACE_SCHEDULE_COSINE,
    LACE_SCHEDULE_ONE_CYCLE
} lace_schedule;

/* Members are named as their keys. */
typedef struct lace_train_settings {
    /* Read by the learner. */
    lace_optimizer optimizer;
    double lr, momentum, beta1, beta2, eps, weight_decay, l1, l2, clip;
    lace_schedule schedule;
    double lr_decay;     /* exponential: lr * exp(-lr_decay * epoch) */
    double warmup;       /* one_cycle: the share of steps spent rising */
    double lovasz;       /* the weight of that loss beside each softmax's cross-entropy */
    int32_t accumulate;  /* batches to an update */
    bool index_learning; /* labels are sample numbers; the softmax covers those of the batch */
    bool share_batch_norm;

    /* Read by whoever runs the epochs. */
    int32_t epochs, batch_size;
    int32_t copies;            /* how often an epoch visits each sample, augmented afresh */
    int32_t rescale;           /* rescale passes before the first step */
    double validation;         /* the share of the training samples held out */
    double validation_squares; /* of clouds, the width of the parts held out; 0 for whole samples */
    int32_t patience; /* epochs without a better validation loss before stopping; 0 for never */
    int32_t validate_every; /* epochs */
    json_t *phases;         /* the later ones, each with the keys that it changes; may be NULL */
} lace_train_settings;

lace_status lace_train_settings_read(const lace_model *model, lace_train_settings *settings);

/* If the optimiser or the schedule of a "train" section has no use for `key`, which of the two. */
const char *lace_train_key_unread(const json_t *train, const char *key);
/* Gives a copy of a resolved network as it stands in one of its later phases, counted from 1. */
lace_status lace_phase_network(const json_t *network, int32_t phase, json_t **changed);

/* The learning rate for batch `step` of `total_steps`, counted from 0. */
double lace_learning_rate(const lace_train_settings *settings, int64_t step, int64_t total_steps,
                          int64_t steps_per_epoch);

#endif
