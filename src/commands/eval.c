/* Scoring a model on labelled data. */
#include "base/path.h"
#include "commands/blueprint.h"
#include "commands/commands.h"
#include "commands/sweep.h"
#include "datasets/scenes.h"
#include "report/report.h"

typedef struct evaluation {
    lace_model *model;
    lace_dataset data;
    lace_engine *engine;
    lace_sweep sweep;
    lace_scorecard card;
    lace_cloud_picture picture;
} evaluation;

static lace_status evaluate(evaluation *work, lace_job *job, const lace_eval_options *options) {
    if (options->top_k < 0) return LACE_FAIL(LACE_ERROR_ARGUMENT, "top_k is negative");
    if (options->out && !lace_path_has_suffix(options->out, ".html"))
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "the report's name must end in .html");
    LACE_TRY(lace_job_model(job, options->model, &work->model));
    LACE_TRY(lace_engine_create(work->model, &job->compute, &work->engine));
    LACE_TRY(lace_scenes_open_scored(&job->reading, options->data, work->model, options->bounds,
                                     &work->data));
    bool ranks = false;
    for (int32_t i = 0; i < lace_model_describe(work->model)->loss_count; i++)
        ranks |= !lace_dataset_has_targets(&work->data, i);
    if (options->top_k && !ranks)
        return LACE_FAIL(LACE_ERROR_ARGUMENT,
                         "--top-k ranks classes, but this model gives numbers");

    work->sweep = (lace_sweep){.job = job,
                               .engine = work->engine,
                               .dataset = &work->data,
                               .stage = "eval",
                               .count = work->data.source->count,
                               .repeat = options->repeat,
                               .picture = options->out ? &work->picture : NULL};
    LACE_TRY(lace_sweep_open(&work->sweep));
    LACE_TRY(lace_sweep_score(&work->sweep, &work->card,
                              options->top_k ? options->top_k : LACE_DEFAULT_TOP_K));
    for (int32_t i = 0; i < work->card.count; i++) {
        lace_scores *scores = &work->card.losses[i];
        if (scores->items == 0) return lace_dataset_fail_all_ignored(&work->data, i);
        scores->samples = lace_scenes_uncut(work->data.source);
        scores->top_k_asked = options->top_k > 0;
        const lace_names *lacking = &scores->lacking.names;
        const bool heads = lace_model_has_heads(work->model);
        if (lacking->count)
            lace_warn(&job->warnings,
                      "%s: the %s%s lacks the class \"%s\"%s, which counts as wrong", options->data,
                      heads ? "output " : "model",
                      heads ? lace_model_output(work->model, scores->info->output)->name : "",
                      lacking->items[0], lacking->count > 1 ? ", among others" : "");
    }
    LACE_TRY(lace_scorecard_write(&work->card, job->result));
    LACE_TRY(lace_report_beyond(job, options->data, work->sweep.beyond));
    if (!options->out) return LACE_OK;
    const lace_report report = {.network = options->model,
                                .data = options->data,
                                .result = job->result,
                                .model = work->model,
                                .card = &work->card,
                                .picture = &work->picture};
    LACE_TRY(lace_report_write(&report, options->out));
    return lace_put_text(job->result, "report", options->out);
}

lace_status lace_command_eval(lace_job *job, const lace_eval_options *options) {
    evaluation work = {0};
    const lace_status status = evaluate(&work, job, options);
    lace_scorecard_free(&work.card);
    lace_cloud_picture_free(&work.picture);
    lace_sweep_close(&work.sweep);
    lace_engine_free(work.engine);
    lace_dataset_free(&work.data);
    lace_model_free(work.model);
    return status;
}
