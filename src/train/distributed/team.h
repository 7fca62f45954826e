/* The processes that share a run, over MPI. All of them must make the same calls in the same order.
 * For a process that is alone these calls do nothing. */
#ifndef LACE_TRAIN_DISTRIBUTED_TEAM_H
#define LACE_TRAIN_DISTRIBUTED_TEAM_H

#include "base/buffer.h"
#include "lacenet/session.h"

typedef struct lace_team {
    int32_t rank, size;
    struct lace_mpi *mpi; /* NULL without mpirun */
} lace_team;

#define LACE_ALONE ((lace_team){.size = 1})

/* Joins the other processes, if Open MPI's mpirun started this one, and fails if another launcher
 * started several. Leave whatever the result. */
lace_status lace_team_join(lace_team *team);
/* After a failure that the others know nothing of, MPI is left unfinished: mpirun then ends them
 * when this process exits. */
void lace_team_leave(lace_team *team, lace_status status);
/* Gives each process of a machine its own GPU, and unless they are given its share of the cores. */
lace_status lace_team_place(const lace_team *team, bool threads_given, lace_compute *compute);

lace_status lace_team_sum(const lace_team *team, double *values, int64_t count);
/* These give every process what the first one has. */
lace_status lace_team_broadcast(const lace_team *team, void *bytes, int64_t count);
lace_status lace_team_broadcast_buffer(const lace_team *team, lace_buffer *buffer);
/* If any process is interrupted or has diverged, all are. Other failures are given straight back.
 */
lace_status lace_team_agree(const lace_team *team, lace_status status);

/* Sums that go on while the caller works. MPI moves them only when it is called, so advance them
 * often. The values must be left alone until they are finished. */
lace_status lace_team_begin_sum(const lace_team *team, float *values, int64_t count);
lace_status lace_team_advance_sums(const lace_team *team);
lace_status lace_team_finish_sums(const lace_team *team);

/* Where this process's part of `count` items begins; that of rank + 1 is where it ends. */
static inline int64_t lace_team_part(const lace_team *team, int32_t rank, int64_t count) {
    return lace_divide_up(count * rank, team->size);
}

#endif
