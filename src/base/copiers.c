#include "base/copiers.h"

#include "base/fork.h"
#include "base/memory.h"
#include "base/threads.h"

#include <string.h>

enum { LEAST_SHARE = 1 << 19 };

/* Only a signal makes it fail. */
static void await(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0) {
    }
}

static void *serve(void *context) {
    lace_copier *own = context;
    for (await(&own->asked); own->to; await(&own->asked)) {
        memcpy(own->to, own->from, own->bytes);
        sem_post(&own->done);
    }
    return NULL;
}

/* Says how many of those wanted there are. */
static int hire(lace_copiers *copiers, int wanted) {
    copiers->generation = lace_fork_generation();
    for (; copiers->count < wanted; copiers->count++) {
        lace_copier *next = &copiers->each[copiers->count];
        sem_init(&next->asked, 0, 0);
        sem_init(&next->done, 0, 0);
        if (!lace_thread_start(&next->thread, serve, next)) return copiers->count;
    }
    return wanted;
}

void lace_copiers_copy(lace_copiers *copiers, int threads, void *to, const void *from,
                       size_t bytes) {
    const int shares =
        (int)LACE_MIN(bytes / LEAST_SHARE, (size_t)LACE_MIN(threads, LACE_MOST_COPIERS + 1));
    const int helpers = shares > 1 ? hire(copiers, shares - 1) : 0;
    const size_t share = bytes / (size_t)(helpers + 1);
    size_t given = 0;
    for (lace_copier *next = copiers->each; next < copiers->each + helpers;
         next++, given += share) {
        next->to = (char *)to + given;
        next->from = (const char *)from + given;
        next->bytes = share;
        sem_post(&next->asked);
    }
    memcpy((char *)to + given, (const char *)from + given, bytes - given);
    for (int i = 0; i < helpers; i++) await(&copiers->each[i].done);
}

void lace_copiers_end(lace_copiers *copiers) {
    /* A fork's child has none of the threads. */
    for (int i = 0; i < copiers->count && copiers->generation == lace_fork_generation(); i++) {
        copiers->each[i].to = NULL;
        sem_post(&copiers->each[i].asked);
        pthread_join(copiers->each[i].thread, NULL);
    }
    copiers->count = 0;
}
