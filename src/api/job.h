/* What every run has: the caller's options, a way to talk to the caller, and a JSON result. */
#ifndef LACE_API_JOB_H
#define LACE_API_JOB_H

#include "base/buffer.h"
#include "base/fields.h"
#include "lacenet/run.h"

#include <stdatomic.h>

/* It must not move once begun. */
typedef struct lace_job {
    lace_run_options run;
    lace_compute compute; /* `threads` is never 0 */
    bool threads_given;
    lace_warnings warnings;
    json_t *result;
    atomic_bool stop;
    double last_report;
} lace_job;

/* Start from {0}, and end the job whatever this returns. */
lace_status lace_job_begin(lace_job *job, const lace_run_options *run);
/* Gives `status`, and on success the result as text. */
lace_status lace_job_end(lace_job *job, lace_status status, char **result);

/* Whether it is time for another report. */
bool lace_job_due(const lace_job *job);
/* Fails with LACE_ERROR_INTERRUPTED if the caller asks to stop. `figures` may be NULL. */
lace_status lace_job_report(lace_job *job, const char *stage, int64_t done, int64_t total,
                            const json_t *figures);

/* A real, or null if it is not finite. */
json_t *lace_figure(double value);
/* The number under `key`, or NaN. */
double lace_figure_get(const json_t *object, const char *key);
/* A string, even if the bytes are not UTF-8: they are then taken as Latin-1. */
json_t *lace_any_text(const char *text);

lace_status lace_put_figure(json_t *object, const char *key, double value);
lace_status lace_put_count(json_t *object, const char *key, int64_t value);
lace_status lace_put_text(json_t *object, const char *key, const char *text);
/* These add an empty container, and lend it. */
lace_status lace_put_array(json_t *object, const char *key, json_t **array);
lace_status lace_put_object(json_t *object, const char *key, json_t **member);
lace_status lace_push_object(json_t *array, json_t **item);
/* For what a jansson constructor returned. */
lace_status lace_json_made(const json_t *value);

#endif
