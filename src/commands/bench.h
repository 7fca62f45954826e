/* Timing a layer or a network. Each adds its figures to the job's result. */
#ifndef LACE_COMMANDS_BENCH_H
#define LACE_COMMANDS_BENCH_H

#include "backend/backend.h"
#include "commands/job.h"

lace_status lace_bench_layer(lace_job *job, const lace_bench_options *options);
lace_status lace_bench_network(lace_job *job, const lace_bench_options *options);

typedef struct lace_stopwatch {
    lace_job *job;
    lace_device *device;
    int32_t repeat; /* timings, or 0 for as many as fit in about a second */
    int32_t calls;  /* to a timing, so that waiting for a GPU counts for little */
    void *context;
} lace_stopwatch;

typedef lace_status lace_timed_task(void *context, int64_t call);

/* Warms up, then adds the median milliseconds of a call to the result. */
lace_status lace_stopwatch_put(const lace_stopwatch *watch, const char *key, lace_timed_task *task);

#endif
