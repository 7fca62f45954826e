/* A training run. train.c sets it up and finishes it, phases.c puts it on the device, epochs.c
 * takes its steps, divergence.c watches the loss, resume.c carries it through a checkpoint, and
 * identity.c tells whether a checkpoint is its own. */
#ifndef LACE_COMMANDS_TRAIN_TRAINING_H
#define LACE_COMMANDS_TRAIN_TRAINING_H

#include "commands/blueprint.h"
#include "commands/run_folder.h"
#include "commands/sweep.h"

/* Sums over the steps of one epoch so far. */
typedef struct lace_loss_sums {
    double loss, weight, items, mistakes;
} lace_loss_sums;

typedef struct lace_epoch_sums {
    double samples, seconds;
    double measured_samples, multiply_adds, active_sites, field_sites; /* of some batches */
} lace_epoch_sums;

typedef struct lace_snapshot {
    lace_model *model;
    int64_t step;
} lace_snapshot;

typedef struct lace_training {
    lace_job *job;
    lace_train_options options;
    lace_team team;
    lace_run_folder folder; /* only the team's first process touches it */
    lace_blueprint blueprint;
    lace_dataset train, test; /* `test.source` may be NULL */
    json_t *asked;            /* the network as the user gave it, before the data filled it in */
    json_t *identity; /* what else a checkpoint must agree on: the inputs and the precision */

    /* The phase in hand. Epochs and steps are counted over the whole run. */
    int32_t phase, first_epoch;
    int64_t first_step, most_epochs;
    lace_model *phase_model; /* the network as that phase changes it */
    lace_train_settings settings;

    int32_t *samples; /* those trained on, then those held out */
    int64_t sample_count, held_out;
    int32_t *order; /* this epoch's visits */
    int64_t visits, steps_per_epoch;
    int32_t batch_size; /* of the whole team */

    lace_engine *engine;
    lace_learner *learner;
    lace_exchange *exchange; /* NULL without mpirun */
    lace_pipeline *pipeline;
    lace_sweep validation, testing; /* each open if it has a pipeline */

    /* What a checkpoint holds besides the weights and the learner's state. */
    int64_t step;
    json_t *history; /* an object of figures for each finished epoch */
    lace_epoch_sums sums;
    lace_loss_sums *losses; /* one for each */
    int32_t best_epoch;     /* from 1; 0 if none is kept */
    float *best;
    json_t *outcome; /* the run's result, once it has one */

    double yardstick; /* the loss without training, at least; NaN until a step is taken */
    /* The last checkpoint's weights become the good ones once the loss from them has stayed low. */
    lace_snapshot saved, good;
    bool in_doubt; /* it has not */
    bool yardstick_measured;
    double counted_until, saved_at; /* lace_seconds */
} lace_training;

static inline int32_t lace_epochs_done(const lace_training *training) {
    return (int32_t)json_array_size(training->history);
}

static inline int32_t lace_loss_count(const lace_training *training) {
    return lace_model_describe(training->train.model)->loss_count;
}

/* The weighted sum of the losses over the epoch so far; NaN until a label has counted. */
double lace_training_loss(const lace_training *training);

/* Tries every phase before any time is spent, and ends in the one in hand. */
lace_status lace_training_plan_phases(lace_training *training);
lace_status lace_training_open_device(lace_training *training);
void lace_training_close_device(lace_training *training);
/* As in TMVA, a phase starts from the best weights so far, with a fresh optimiser. */
lace_status lace_training_next_phase(lace_training *training);
/* Whether the last phase is over. */
bool lace_training_over(const lace_training *training);
/* Over all the held-out samples, or all the test samples; not yet open. */
lace_sweep lace_training_sweep(lace_training *training, bool test);

/* Holds out the validation samples. */
lace_status lace_training_split(lace_training *training);
/* Sizes the epochs of the phase in hand. */
lace_status lace_training_plan(lace_training *training);
/* Sets `order` for the epoch after those done. */
void lace_training_shuffle(lace_training *training);
lace_status lace_training_rescale(lace_training *training);
/* Whether the phase's epochs are done, or its patience has run out. */
bool lace_training_phase_over(const lace_training *training);
/* Takes the rest of the current epoch's steps, tests, and saves a checkpoint. */
lace_status lace_training_epoch(lace_training *training);

/* Makes a model of a network, with the lace_model_values of another that has the same tensors. */
lace_status lace_model_with_values(const json_t *network, const float *values, lace_model **model);
/* Makes a model of the present weights. Fails with LACE_ERROR_DIVERGED unless they are finite. */
lace_status lace_training_model(lace_training *training, lace_model **model);
/* Writes a checkpoint, if this is the team's first process. */
lace_status lace_training_save(lace_training *training);
/* Takes the place in the run from a checkpoint. The weights and the learner's state are left. */
lace_status lace_training_restore(lace_training *training, lace_checkpoint *checkpoint);

/* Sets `identity`, once the data are open. */
lace_status lace_training_identify(lace_training *training);
/* Fails unless the checkpoint is of the same network, data and flags. */
lace_status lace_training_check_same(lace_training *training, const lace_checkpoint *checkpoint);

/* Decides from the epoch's sums whether the weights saved last were good. */
void lace_training_review(lace_training *training);
/* These fail with LACE_ERROR_DIVERGED if the loss has exploded: by the epoch's sums, or for the
 * final weights, which are in `engine` and have scored `loss` on some data. */
lace_status lace_training_check_epoch(lace_training *training);
lace_status lace_training_check_final(lace_training *training, lace_engine *engine, double loss);
/* Leaves the last good weights of a run that has diverged as its model, and says so. */
lace_status lace_training_salvage(lace_training *training);

#endif
