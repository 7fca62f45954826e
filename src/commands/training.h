/* A training run. train.c sets it up and finishes it, epochs.c takes its steps, and resume.c
 * carries it through a checkpoint. */
#ifndef LACE_COMMANDS_TRAINING_H
#define LACE_COMMANDS_TRAINING_H

#include "commands/blueprint.h"
#include "commands/run_folder.h"
#include "commands/sweep.h"

/* Sums over the steps of one epoch so far. */
typedef struct lace_epoch_sums {
    double loss, weight, items, mistakes, samples, seconds;
    double measured_samples, multiply_adds, active_sites, field_sites; /* of some batches */
} lace_epoch_sums;

/* The weights of a checkpoint. They are known to be good once a step has been taken from them. */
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
    int32_t best_epoch; /* from 1; 0 if none is kept */
    float *best;
    json_t *outcome; /* the run's result, once it has one */

    lace_snapshot saved, saved_before;
    bool data_at_fault;             /* for a divergence, so the weights are still good */
    double counted_until, saved_at; /* lace_seconds */
} lace_training;

/* Splits the samples and sizes the epochs. */
lace_status lace_training_plan(lace_training *training);
/* Sets `order` for the epoch after those done. */
void lace_training_shuffle(lace_training *training);
lace_status lace_training_rescale(lace_training *training);
/* Whether all epochs are done, or patience has run out. */
bool lace_training_over(const lace_training *training);
/* Takes the rest of the current epoch's steps, tests, and saves a checkpoint. */
lace_status lace_training_epoch(lace_training *training);

/* Makes a model of the present weights. Fails with LACE_ERROR_DIVERGED unless they are finite. */
lace_status lace_training_model(lace_training *training, lace_model **model);
/* Writes a checkpoint, if this is the team's first process. */
lace_status lace_training_save(lace_training *training);
/* Leaves the last good weights of a run that has diverged as its model, and says so. */
lace_status lace_training_salvage(lace_training *training);
/* Takes up a checkpoint of the same network, seed and data: its weights go into the training
 * data's model, and the learner's state is left for the caller. */
lace_status lace_training_restore(lace_training *training, lace_checkpoint *checkpoint);

#endif
