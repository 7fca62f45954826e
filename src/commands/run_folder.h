/* The folder of a training run: claiming it, its checkpoint, and its table of metrics. */
#ifndef LACE_COMMANDS_RUN_FOLDER_H
#define LACE_COMMANDS_RUN_FOLDER_H

#include "commands/job.h"
#include "train/learner.h"

typedef enum lace_run_file {
    LACE_FILE_MODEL,
    LACE_FILE_METRICS,
    LACE_FILE_REPORT,
    LACE_FILE_CHECKPOINT,
    LACE_RUN_FILES
} lace_run_file;

/* Start from {0}, and close it whatever the result. */
typedef struct lace_run_folder {
    char *paths[LACE_RUN_FILES];
    bool held[LACE_RUN_FILES]; /* when it was claimed */
    bool locked;
    int lock;
} lace_run_folder;

/* Makes the folder and keeps other processes out of it. Fails if it holds a run that `options`
 * neither resume nor overwrite. All but the team's first process only learn what is there. */
lace_status lace_run_folder_claim(lace_run_folder *folder, const lace_train_options *options,
                                  lace_guard *guard, const lace_team *team);
/* Fails unless the disk has room for the next checkpoint beside the present one, and a model. */
lace_status lace_run_folder_check_room(const lace_run_folder *folder, const lace_model *model);
/* Removes the results of an earlier run, but not its checkpoint. */
void lace_run_folder_clear(const lace_run_folder *folder);
void lace_run_folder_close(lace_run_folder *folder);

/* Writes a list of epochs, each an object of figures, as CSV. */
lace_status lace_metrics_write(const lace_run_folder *folder, const lace_model *model,
                               const json_t *history);

enum { LACE_RECORD_FORMAT = 1 };

/* A checkpoint is a model file with more in it. Start from {0}. */
typedef struct lace_checkpoint {
    lace_model *model;
    json_t *record; /* the place in the run; its "step" is the number of batches done */
    float *learner;
    int64_t learner_count;
    float *best; /* the weights of the best epoch, as lace_model_values; or NULL */
    float *good; /* likewise the last good weights, while the loss is far above its lowest */
} lace_checkpoint;

lace_status lace_checkpoint_write(const lace_run_folder *folder, const lace_checkpoint *checkpoint);
/* The team's first process reads it for all. Free it whatever the result. */
lace_status lace_checkpoint_read(const lace_run_folder *folder, const lace_team *team,
                                 lace_checkpoint *checkpoint);
void lace_checkpoint_free(lace_checkpoint *checkpoint);

#endif
