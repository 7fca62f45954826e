/* Running a model over a data set, batch by batch, and averaging repeated passes. */
#ifndef LACE_COMMANDS_SWEEP_H
#define LACE_COMMANDS_SWEEP_H

#include "commands/job.h"
#include "commands/pipeline.h"
#include "report/cloud_picture.h"
#include "report/scorecard.h"

/* What a sweep computes: one for each loss if the data's labels are in use, else one for each
 * output, or for the layer that is asked for. */
typedef struct lace_head {
    int32_t output; /* -1 for a layer */
    const lace_loss_info *loss;
    lace_answer_rows kind;
    int32_t channels;
    int32_t dims; /* of its sites */
    /* While passes are being averaged. */
    double *sums;
    int32_t *passes; /* [rows] */
} lace_head;

/* Takes a batch's answers for each head. */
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
    const char *layer; /* NULL for the outputs */
    /* Unless NULL, scoring adds to it the answers for the points of clouds. */
    lace_cloud_picture *picture;

    int32_t head_count, batch_size;
    lace_pool memory; /* of these, which are by head */
    lace_head *heads;
    lace_request *requests;
    lace_output *outputs;
    lace_answers *answers, *plain;
    /* Where it answers for each point of a cloud: the data as it reads them, and how many points
     * lay beyond the field. */
    bool by_point;
    lace_dataset answering;
    lace_encoder encoder;
    _Atomic int64_t beyond;
    lace_pipeline *pipeline;
    lace_answers_task *take;
    void *context;
    lace_pool pool; /* while passes are being averaged */
} lace_sweep;

lace_status lace_sweep_open(lace_sweep *sweep);
/* Whether any head has such rows. */
bool lace_sweep_has(const lace_sweep *sweep, lace_answer_rows kind);
/* Gives `take` each batch's answers in order, on this thread. It may be run again. */
lace_status lace_sweep_run(lace_sweep *sweep, lace_answers_task *take, void *context);
/* Runs it and scores the answers. `top_k` is as for lace_scores_begin. */
lace_status lace_sweep_score(lace_sweep *sweep, lace_scorecard *card, int32_t top_k);
/* Adds to the job's result, and warns of, the points that lay beyond the field. */
lace_status lace_report_beyond(lace_job *job, const char *path, int64_t beyond);
void lace_sweep_close(lace_sweep *sweep);

#endif
