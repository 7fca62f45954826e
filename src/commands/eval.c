/* Scoring a model on labelled data. */
#include "commands/blueprint.h"
#include "commands/commands.h"
#include "commands/sweep.h"

typedef struct evaluation {
    lace_model *model;
    lace_dataset data;
    lace_engine *engine;
    lace_sweep sweep;
    lace_scores scores;
} evaluation;

static lace_status evaluate(evaluation *work, lace_job *job, const lace_eval_options *options) {
    if (options->top_k < 0) return LACE_FAIL(LACE_ERROR_ARGUMENT, "top_k is negative");
    LACE_TRY(lace_job_model(job, options->model, &work->model));
    LACE_TRY(lace_engine_create(work->model, &job->compute, &work->engine));
    LACE_TRY(lace_dataset_open_for(&job->reading, options->data, work->model, &work->data));
    LACE_TRY(lace_dataset_score_labels(&work->data));
    if (options->top_k && work->data.source->labelling == LACE_TARGETS_PER_SAMPLE)
        return LACE_FAIL(LACE_ERROR_ARGUMENT,
                         "--top-k ranks classes, but this model gives numbers");

    work->sweep = (lace_sweep){.job = job,
                               .engine = work->engine,
                               .dataset = &work->data,
                               .stage = "eval",
                               .count = work->data.source->count,
                               .repeat = options->repeat};
    LACE_TRY(lace_sweep_open(&work->sweep));
    LACE_TRY(lace_sweep_score(&work->sweep, &work->scores,
                              options->top_k ? options->top_k : LACE_DEFAULT_TOP_K));
    if (work->scores.items == 0) return lace_dataset_fail_all_ignored(&work->data);
    work->scores.top_k_asked = options->top_k > 0;
    const lace_names *lacking = &work->scores.lacking.names;
    if (lacking->count)
        lace_warn(&job->warnings, "%s: the model lacks the class \"%s\"%s, which counts as wrong",
                  options->data, lacking->items[0], lacking->count > 1 ? ", among others" : "");
    LACE_TRY(lace_scores_write(&work->scores, job->result));
    return lace_report_beyond(job, options->data, work->sweep.beyond);
}

lace_status lace_command_eval(lace_job *job, const lace_eval_options *options) {
    evaluation work = {0};
    const lace_status status = evaluate(&work, job, options);
    lace_scores_free(&work.scores);
    lace_sweep_close(&work.sweep);
    lace_engine_free(work.engine);
    lace_dataset_free(&work.data);
    lace_model_free(work.model);
    return status;
}
