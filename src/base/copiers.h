/* Threads that share a large copy, and sleep between copies. They are not OpenMP's, which all have
 * to run at once: one core that was busy would cost each copy a time slice. */
#ifndef LACE_BASE_COPIERS_H
#define LACE_BASE_COPIERS_H

#include <pthread.h>
#include <semaphore.h>
#include <stddef.h>

enum { LACE_MOST_COPIERS = 7 };

typedef struct lace_copier {
    pthread_t thread;
    sem_t asked, done;
    char *to; /* NULL asks it to end */
    const char *from;
    size_t bytes;
} lace_copier;

/* Start from {0}. It must not move, and is for one thread at a time. */
typedef struct lace_copiers {
    lace_copier each[LACE_MOST_COPIERS];
    int count, generation;
} lace_copiers;

/* As memcpy, on up to `threads` threads, this one included. Not after a fork. */
void lace_copiers_copy(lace_copiers *copiers, int threads, void *to, const void *from,
                       size_t bytes);
void lace_copiers_end(lace_copiers *copiers);

#endif
