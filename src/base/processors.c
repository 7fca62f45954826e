#include "base/processors.h"

#include "base/cgroup.h"
#include "base/fork.h"
#include "base/memory.h"

#include <omp.h>
#include <pthread.h>
#include <sched.h>

static int allowed_threads;

static void count_allowed_threads(void) {
    const int64_t quota = lace_own_cgroup_limits().processors;
    const int available = omp_get_max_threads(); /* follows the affinity mask and OMP_NUM_THREADS */
    allowed_threads = (int)LACE_MIN(available, quota);
}

int lace_default_threads(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, count_allowed_threads);
    return lace_threads_lost() ? 1 : allowed_threads;
}

void lace_processors_mark(double *allowed) {
    cpu_set_t mask[LACE_MOST_PROCESSORS / CPU_SETSIZE] = {0};
    (void)sched_getaffinity(0, sizeof mask, mask);
    for (int i = 0; i < LACE_MOST_PROCESSORS; i++) allowed[i] = CPU_ISSET_S(i, sizeof mask, mask);
    /* Under OMP_PROC_BIND this thread is bound to one place, and the process has them all. */
    int members[LACE_MOST_PROCESSORS];
    for (int place = 0; place < omp_get_num_places(); place++) {
        const int count = omp_get_place_num_procs(place);
        if (count > LACE_MOST_PROCESSORS) continue;
        omp_get_place_proc_ids(place, members);
        for (int i = 0; i < count; i++)
            if (members[i] < LACE_MOST_PROCESSORS) allowed[members[i]] = 1;
    }
}

int lace_processor_share(const double *users, int processes) {
    double allowed[LACE_MOST_PROCESSORS], share = 1e-6; /* so that three thirds make one */
    lace_processors_mark(allowed);
    for (int i = 0; i < LACE_MOST_PROCESSORS; i++)
        if (allowed[i] > 0) share += 1 / LACE_MAX(users[i], 1);
    const int64_t quota = lace_own_cgroup_limits().processors / LACE_MAX(processes, 1);
    const int most = (int)LACE_MIN(lace_default_threads(), quota);
    return LACE_MAX(LACE_MIN((int)share, most), 1);
}
