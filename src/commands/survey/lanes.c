#include "commands/survey/lanes.h"

#include "base/threads.h"

#include <stdio.h>
#include <time.h>

typedef struct lane {
    lace_lanes *lanes;
    int number;
    pthread_t thread;
    lace_status status; /* only of the first lane to fail */
    char message[LACE_MESSAGE_BYTES];
} lane;

lace_status lace_lanes_advance(lace_lanes *lanes, int64_t more) {
    lanes->done += more;
    return lanes->stop ? LACE_FAIL(LACE_ERROR_INTERRUPTED, "interrupted") : LACE_OK;
}

static void *work(void *argument) {
    lane *self = argument;
    lace_lanes *lanes = self->lanes;
    for (int64_t task; !lanes->stop && (task = lanes->next++) < lanes->tasks;) {
        const lace_status status = lanes->run(lanes, task, self->number);
        if (status == LACE_OK || atomic_exchange(&lanes->stop, true)) continue;
        self->status = status;
        snprintf(self->message, sizeof self->message, "%s", lace_last_error());
    }
    return NULL;
}

static bool joins_soon(pthread_t thread) {
    enum { WAIT_NANOSECONDS = 200000000, SECOND = 1000000000 };
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + WAIT_NANOSECONDS) / SECOND;
    until.tv_nsec = (until.tv_nsec + WAIT_NANOSECONDS) % SECOND;
    return pthread_timedjoin_np(thread, NULL, &until) == 0;
}

static lace_status report(lace_job *job, const lace_lanes *lanes) {
    return lace_job_report(job, lanes->stage, lanes->done, LACE_MAX(lanes->total, 1), NULL);
}

lace_status lace_lanes_run(lace_job *job, lace_lanes *lanes) {
    lane *all;
    LACE_NEW(all, lanes->count);
    lace_status status = report(job, lanes);
    int started = 0;
    for (; started < lanes->count && status == LACE_OK; started++) {
        all[started] = (lane){lanes, started};
        if (!lace_thread_start(&all[started].thread, work, &all[started])) break;
    }
    if (status == LACE_OK && started == 0)
        status = LACE_FAIL(LACE_ERROR_MEMORY, "cannot start another thread");
    for (int i = 0; i < started; i++) {
        while (!joins_soon(all[i].thread))
            if (status == LACE_OK && (status = report(job, lanes)) != LACE_OK) lanes->stop = true;
        if (all[i].status != LACE_OK) status = LACE_FAIL(all[i].status, "%s", all[i].message);
    }
    lace_free(all);
    return status == LACE_OK ? report(job, lanes) : status;
}
