/* What the engines of a team exchange: gradients, batch-norm statistics and weights. */
#ifndef LACE_TRAIN_DISTRIBUTED_EXCHANGE_H
#define LACE_TRAIN_DISTRIBUTED_EXCHANGE_H

#include "net/engine.h"
#include "train/distributed/team.h"

typedef struct lace_exchange lace_exchange;

/* Free it whatever the result, and before the engine. */
lace_status lace_exchange_create(const lace_team *team, lace_engine *engine,
                                 const lace_warnings *warnings, lace_exchange **exchange);
void lace_exchange_free(lace_exchange *exchange);
/* "nccl" or "mpi". */
const char *lace_exchange_name(const lace_exchange *exchange);
const lace_team *lace_exchange_team(const lace_exchange *exchange);
const lace_sharing *lace_exchange_sharing(const lace_exchange *exchange);

/* Gives every engine the first one's weights. */
lace_status lace_exchange_weights(lace_exchange *exchange);

/* Offers finished gradients for summing, from the end of the array towards its start. They are
 * sent in a few large buckets while the backward pass goes on. */
lace_status lace_exchange_offer(lace_exchange *exchange, float *gradients, int64_t offset,
                                int64_t count);
/* After this, the device's work sees the sums. */
lace_status lace_exchange_finish(lace_exchange *exchange, float *gradients);

#endif
