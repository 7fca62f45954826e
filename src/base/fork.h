/* Surviving fork. A child has only the thread that called it, so whatever another thread was
 * changing stays half changed there, and whatever it held is never given back. */
#ifndef LACE_BASE_FORK_H
#define LACE_BASE_FORK_H

#include "base/error.h"

#include <stdbool.h>

/* 1, and one more in each forked child than in its parent. */
int lace_fork_generation(void);
/* Whether this is a fork of a process with threads. OpenMP would wait for them here for ever. */
bool lace_threads_lost(void);

/* Marks an object as in use by a call. Start from {0}. */
typedef struct lace_claim {
    int generation; /* of the process that holds it, or 0 */
} lace_claim;

/* Both fail for an abandoned claim. If a thread of this process holds it, the first fails too and
 * the second waits. `object` is a noun for the message. */
lace_status lace_claim_take(lace_claim *claim, const char *object);
lace_status lace_claim_await(lace_claim *claim, const char *object);
/* Gives a taken claim back, and passes `status` on. */
lace_status lace_claim_give(lace_claim *claim, lace_status status);
/* Whether it was held when this process was forked. Its object cannot even be freed. */
bool lace_claim_abandoned(const lace_claim *claim);

#endif
