#include "api/job.h"

#include "base/encoding.h"
#include "base/parallel.h"

#include <math.h>
#include <string.h>

static const double REPORT_SECONDS = 0.2;

static void pass_on_warning(void *context, const char *message) {
    lace_job *job = context;
    if (job->run.warning && !job->run.warning(job->run.context, message)) job->stop = true;
}

lace_status lace_job_begin(lace_job *job, const lace_run_options *run) {
    LACE_TRY(lace_adopt_struct(&job->run, sizeof job->run, run, "lace_run_options"));
    LACE_TRY(
        lace_adopt_struct(&job->compute, sizeof job->compute, job->run.compute, "lace_compute"));
    if (job->compute.threads < 0)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "the number of threads is negative");
    job->threads_given = job->compute.threads > 0;
    if (!job->threads_given) job->compute.threads = lace_default_threads();
    job->warnings = (lace_warnings){pass_on_warning, job};
    job->last_report = lace_seconds();
    job->result = json_object();
    return lace_json_made(job->result);
}

static lace_status check_stop(const lace_job *job) {
    return job->stop ? LACE_FAIL(LACE_ERROR_INTERRUPTED, "interrupted") : LACE_OK;
}

lace_status lace_job_end(lace_job *job, lace_status status, char **result) {
    if (result) *result = NULL;
    if (status == LACE_OK) status = check_stop(job);
    if (status == LACE_OK && result) status = lace_json_text(job->result, false, result);
    json_decref(job->result);
    return status;
}

bool lace_job_due(const lace_job *job) {
    return job->stop || lace_seconds() - job->last_report >= REPORT_SECONDS;
}

lace_status lace_job_report(lace_job *job, const char *stage, int64_t done, int64_t total,
                            const json_t *figures) {
    if (job->run.progress) {
        char *text = NULL;
        if (figures) LACE_TRY(lace_json_text(figures, false, &text));
        const lace_progress progress = {sizeof progress, stage, done, total, text ? text : "{}"};
        if (!job->run.progress(job->run.context, &progress)) job->stop = true;
        lace_free(text);
    }
    job->last_report = lace_seconds();
    return check_stop(job);
}

json_t *lace_figure(double value) { return isfinite(value) ? json_real(value) : json_null(); }

double lace_figure_get(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

json_t *lace_any_text(const char *text) {
    json_t *value = json_string(text);
    if (value) return value;
    lace_buffer utf8 = {0};
    lace_append_latin1(&utf8, lace_span_of(text));
    const bool converted = utf8.status == LACE_OK && (size_t)utf8.size > strlen(text);
    if (converted) value = json_string(utf8.data);
    lace_buffer_free(&utf8);
    return value;
}

lace_status lace_put_figure(json_t *object, const char *key, double value) {
    return lace_json_set(object, key, lace_figure(value));
}

lace_status lace_put_count(json_t *object, const char *key, int64_t value) {
    return lace_json_set(object, key, json_integer(value));
}

lace_status lace_put_text(json_t *object, const char *key, const char *text) {
    return lace_json_set(object, key, lace_any_text(text));
}

lace_status lace_put_array(json_t *object, const char *key, json_t **array) {
    *array = json_array();
    return lace_json_set(object, key, *array);
}

lace_status lace_put_object(json_t *object, const char *key, json_t **member) {
    *member = json_object();
    return lace_json_set(object, key, *member);
}

lace_status lace_push_object(json_t *array, json_t **item) {
    *item = json_object();
    return lace_json_append(array, *item);
}

lace_status lace_json_made(const json_t *value) {
    return value ? LACE_OK : LACE_FAIL(LACE_ERROR_MEMORY, "out of memory");
}
