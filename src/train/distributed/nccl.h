/* Sums between the GPUs of a team, by NCCL on a queue of their own. */
#ifndef LACE_TRAIN_DISTRIBUTED_NCCL_H
#define LACE_TRAIN_DISTRIBUTED_NCCL_H

#include "backend/backend.h"
#include "train/distributed/team.h"

typedef struct lace_nccl lace_nccl;

/* Gives every process LACE_ERROR_UNSUPPORTED if NCCL cannot serve them all. Free it whatever the
 * result, and before the device. */
lace_status lace_nccl_create(const lace_team *team, lace_device *device, lace_nccl **nccl);
void lace_nccl_free(lace_nccl *nccl);

/* Sums floats, or doubles, in place once the device's work so far is done. The device goes on. */
lace_status lace_nccl_begin_sum(lace_nccl *nccl, void *values, int64_t count, bool doubles);
/* Makes the device's later work wait for the sums. */
lace_status lace_nccl_finish_sums(lace_nccl *nccl);

#endif
