/* Threads. Work is cut by its size alone, so results do not depend on how many there are. */
#ifndef LACE_BASE_PARALLEL_H
#define LACE_BASE_PARALLEL_H

#include "base/error.h"

#include <stdint.h>

/* `worker`, below the thread count, is for choosing scratch memory. */
typedef void lace_range_task(void *context, int64_t begin, int64_t end, int worker);

/* Runs `task` on [0, grain), [grain, 2 * grain) ... up to `count`, in any order. Called from
 * within a task, it stays on that task's thread. */
void lace_parallel_for(int threads, int64_t count, int64_t grain, lace_range_task *task,
                       void *context);

/* Runs `task` on each index. Gives the status and message of the lowest index that failed. */
typedef lace_status lace_item_task(void *context, int64_t index, int worker);
lace_status lace_parallel_try(int threads, int64_t count, lace_item_task *task, void *context);

/* Seconds on a steady clock. */
double lace_seconds(void);

#endif
