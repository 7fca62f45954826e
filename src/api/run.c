/* The public runs: each begins a job, takes over the caller's options, and runs its command. */
#include "lacenet/run.h"

#include "commands/commands.h"

static lace_status begin(lace_job *job, const lace_run_options *run, void *ours, size_t bytes,
                         const void *theirs, const char *name) {
    LACE_TRY(lace_job_begin(job, run));
    return lace_adopt_struct(ours, bytes, theirs, name);
}

lace_status lace_run_train(const lace_run_options *run, const lace_train_options *options,
                           char **result) {
    lace_job job = {0};
    lace_train_options ours;
    lace_status status = begin(&job, run, &ours, sizeof ours, options, "lace_train_options");
    if (status == LACE_OK) status = lace_command_train(&job, &ours);
    return lace_job_end(&job, status, result);
}

lace_status lace_run_eval(const lace_run_options *run, const lace_eval_options *options,
                          char **result) {
    lace_job job = {0};
    lace_eval_options ours;
    lace_status status = begin(&job, run, &ours, sizeof ours, options, "lace_eval_options");
    if (status == LACE_OK) status = lace_command_eval(&job, &ours);
    return lace_job_end(&job, status, result);
}

lace_status lace_run_predict(const lace_run_options *run, const lace_predict_options *options,
                             char **result) {
    lace_job job = {0};
    lace_predict_options ours;
    lace_status status = begin(&job, run, &ours, sizeof ours, options, "lace_predict_options");
    if (status == LACE_OK) status = lace_command_predict(&job, &ours);
    return lace_job_end(&job, status, result);
}

lace_status lace_run_show(const lace_run_options *run, const lace_show_options *options,
                          char **result) {
    lace_job job = {0};
    lace_show_options ours;
    lace_status status = begin(&job, run, &ours, sizeof ours, options, "lace_show_options");
    if (status == LACE_OK) status = lace_command_show(&job, &ours);
    return lace_job_end(&job, status, result);
}

lace_status lace_run_bench(const lace_run_options *run, const lace_bench_options *options,
                           char **result) {
    lace_job job = {0};
    lace_bench_options ours;
    lace_status status = begin(&job, run, &ours, sizeof ours, options, "lace_bench_options");
    if (status == LACE_OK) status = lace_command_bench(&job, &ours);
    return lace_job_end(&job, status, result);
}

lace_status lace_run_info(const lace_run_options *run, const char *path, char **result) {
    lace_job job = {0};
    lace_status status = lace_job_begin(&job, run);
    if (status == LACE_OK) status = lace_command_info(&job, path);
    return lace_job_end(&job, status, result);
}

lace_status lace_run_convert(const lace_run_options *run, const char *from, const char *to,
                             const char *network, char **result) {
    lace_job job = {0};
    lace_status status = lace_job_begin(&job, run);
    if (status == LACE_OK) status = lace_command_convert(&job, from, to, network);
    return lace_job_end(&job, status, result);
}
