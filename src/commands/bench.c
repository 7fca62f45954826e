/* The stopwatch, and the choice of what to time. */
#include "commands/bench.h"

#include "base/order.h"
#include "base/parallel.h"
#include "commands/commands.h"

#include <stdlib.h>

enum { WARM_UPS = 2, FEWEST_TIMINGS = 5, MOST_TIMINGS = 1000 };
static const double ENOUGH_SECONDS = 1.0;

static lace_status time_calls(const lace_stopwatch *watch, lace_timed_task *task, int64_t *call,
                              double *seconds) {
    const double start = lace_seconds();
    for (int32_t i = 0; i < watch->calls; i++) LACE_TRY(task(watch->context, (*call)++));
    LACE_TRY(watch->device->backend->wait(watch->device));
    *seconds = lace_seconds() - start;
    return LACE_OK;
}

lace_status lace_stopwatch_put(const lace_stopwatch *watch, const char *key,
                               lace_timed_task *task) {
    double timings[MOST_TIMINGS], total = 0;
    int64_t call = 0;
    for (int i = 0; i < WARM_UPS; i++) LACE_TRY(time_calls(watch, task, &call, timings));
    int count = 0;
    while (watch->repeat
               ? count < watch->repeat
               : count < FEWEST_TIMINGS || (total < ENOUGH_SECONDS && count < MOST_TIMINGS)) {
        LACE_TRY(time_calls(watch, task, &call, &timings[count]));
        total += timings[count++];
    }
    qsort(timings, count, sizeof *timings, lace_order_double);
    const double median = (timings[(count - 1) / 2] + timings[count / 2]) / 2;
    return lace_put_figure(watch->job->result, key, 1000 * median / watch->calls);
}

lace_status lace_command_bench(lace_job *job, const lace_bench_options *options) {
    if (!options->files || !options->files[0])
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "no data are named");
    if (options->repeat < 0 || options->repeat > MOST_TIMINGS)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "at most %d timings can be taken", MOST_TIMINGS);
    lace_device_explain_auto(&job->compute, &job->warnings);
    return (options->network ? lace_bench_network : lace_bench_layer)(job, options);
}
