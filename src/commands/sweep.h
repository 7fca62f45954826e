/* Running a model over a data set, batch by batch, and averaging repeated passes. */
#ifndef LACE_COMMANDS_SWEEP_H
#define LACE_COMMANDS_SWEEP_H

#include "commands/job.h"
#include "commands/pipeline.h"
#include "report/scores.h"

typedef lace_status lace_answers_task(void *context, const lace_answers *answers);

/* Set the first group of members and zero the rest. Close it whatever opening returns. */
typedef struct lace_sweep {
    lace_job *job;
    lace_engine *engine;
    const lace_dataset *dataset;
    const char *stage;
    const int32_t *samples; /* in which order, or NULL for the source's */
    int64_t first, count;
    int32_t repeat;    /* 0 for 1. Passes after the first are augmented */
    const char *layer; /* NULL for the last */

    int32_t layer_number, batch_size;
    lace_answer_rows kind;
    int32_t channels;
    int32_t dims; /* of the layer's sites */
    /* Where it answers for each point of a cloud: the data as it reads them, and how many points
     * lay beyond the field. */
    bool by_point;
    lace_dataset answering;
    lace_encoder encoder;
    _Atomic int64_t beyond;
    lace_pipeline *pipeline;
    lace_answers_task *take;
    void *context;
    /* While passes are being averaged. */
    lace_pool pool;
    lace_answers plain;
    double *sums;
    int32_t *passes; /* [rows] */
} lace_sweep;

lace_status lace_sweep_open(lace_sweep *sweep);
/* Gives `take` each batch's answers in order, on this thread. It may be run again. */
lace_status lace_sweep_run(lace_sweep *sweep, lace_answers_task *take, void *context);
/* Runs it and scores the answers. `top_k` is as for lace_scores_begin. */
lace_status lace_sweep_score(lace_sweep *sweep, lace_scores *scores, int32_t top_k);
/* Adds to the job's result, and warns of, the points that lay beyond the field. */
lace_status lace_report_beyond(lace_job *job, const char *path, int64_t beyond);
void lace_sweep_close(lace_sweep *sweep);

#endif
