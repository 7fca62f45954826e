/* How many processors this process can compute on. */
#ifndef LACE_BASE_PROCESSORS_H
#define LACE_BASE_PROCESSORS_H

#include <stdbool.h>

/* How many threads the process may use, given its affinity and its container's quota. */
int lace_default_threads(void);
/* The whole processors that the control groups under `mount` allow, or INT_MAX. `memberships` is a
 * file like /proc/self/cgroup. */
int lace_processor_quota(const char *memberships, const char *mount);
/* Whether this is a fork of a process with threads. OpenMP would wait for them here for ever. */
bool lace_threads_lost(void);

#endif
