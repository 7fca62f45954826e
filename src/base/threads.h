/* Starting threads where the system may refuse: under ulimit -v or -u, or a control group's pids.
 */
#ifndef LACE_BASE_THREADS_H
#define LACE_BASE_THREADS_H

#include <pthread.h>
#include <stdbool.h>

/* Gives the calling thread an OpenMP team of `wanted`, or of fewer if so many cannot start, and
 * says how many it has. OpenMP itself would end the process. */
int lace_threads_for_team(int wanted);

/* As pthread_create, without taking the room that another thread has just found for its team. */
bool lace_thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

#endif
