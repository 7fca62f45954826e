/* Sharing long tasks among threads, while the calling one reports their progress. Each lane has its
 * own labeller, so that one reads or writes while another computes. */
#ifndef LACE_COMMANDS_SURVEY_LANES_H
#define LACE_COMMANDS_SURVEY_LANES_H

#include "commands/job.h"

typedef struct lace_lanes lace_lanes;
typedef lace_status lace_lane_task(lace_lanes *lanes, int64_t task, int lane);

/* Set the first group of members and zero the rest. */
struct lace_lanes {
    lace_lane_task *run;
    void *context;
    int64_t tasks;
    int count;
    const char *stage;
    int64_t total;

    _Atomic int64_t next, done;
    atomic_bool stop;
};

/* Gives the first failure, after which no further task is begun. */
lace_status lace_lanes_run(lace_job *job, lace_lanes *lanes);
/* For a task: counts so much more of the total as done, and fails if it is to stop. */
lace_status lace_lanes_advance(lace_lanes *lanes, int64_t more);

#endif
