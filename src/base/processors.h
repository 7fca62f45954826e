/* How many processors this process can compute on. */
#ifndef LACE_BASE_PROCESSORS_H
#define LACE_BASE_PROCESSORS_H

/* How many threads the process may use, given its affinity and its control groups' quota. */
int lace_default_threads(void);

enum { LACE_MOST_PROCESSORS = 4096 };

/* Sets [LACE_MOST_PROCESSORS] values to 1 where this process may run, and 0 elsewhere. */
void lace_processors_mark(double *allowed);
/* This process's threads, if it is one of a job's `processes` on this machine and `users` is the
 * sum of their marks. Each processor is split among its users, and the quota among them all. */
int lace_processor_share(const double *users, int processes);

#endif
