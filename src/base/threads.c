/* OpenMP has no way to report that a thread did not start. So before a team grows, as many threads
 * are started and ended here, with the same stacks, and the team then takes their place. */
#include "base/threads.h"

#include "base/fork.h"
#include "base/memory.h"

#include <ctype.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { SPARE_THREADS = 2 }; /* room for OpenMP's own memory, and for the host's next thread */

/* Held from a trial until its team has started. A forked child that computes never had threads. */
static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;

/* Each thread has its own team, which OpenMP keeps at the size that it last had. */
static _Thread_local int team_size = 1, most_threads = INT_MAX;

/* As OMP_STACKSIZE gives it: kilobytes, unless B, K, M or G follows. 0 for the system's default. */
static size_t stack_bytes(void) {
    static const char units[] = "BKMG";
    const char *text = getenv("OMP_STACKSIZE");
    if (!text) text = getenv("GOMP_STACKSIZE");
    if (!text) return 0;
    char *end = NULL;
    const size_t count = strtoull(text, &end, 10);
    end += strspn(end, " \t");
    const char *unit = strchr(units, *end ? toupper((unsigned char)*end) : 'K');
    return unit ? count << 10 * (unit - units) : 0;
}

typedef struct stand_in {
    pthread_t thread;
    pthread_mutex_t *gate;
    long id;
} stand_in;

static void *wait_at_gate(void *argument) {
    stand_in *self = argument;
    self->id = syscall(SYS_gettid);
    pthread_mutex_lock(self->gate);
    pthread_mutex_unlock(self->gate);
    return NULL;
}

/* The kernel counts a thread for a moment after it is joined, or for as long as a debugger likes.
 */
static void await_release(long id) {
    enum { MOST_PAUSES = 2000 };
    const struct timespec pause = {.tv_nsec = 10000};
    for (int i = 0; i < MOST_PAUSES && syscall(SYS_tgkill, getpid(), id, 0) == 0; i++)
        nanosleep(&pause, NULL);
}

/* How many of `count` more threads can run at once. */
static int try_threads(int count) {
    pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
    pthread_attr_t attributes;
    stand_in *all = lace_alloc(count, sizeof *all);
    if (!all) return 0;
    pthread_attr_init(&attributes);
    (void)pthread_attr_setstacksize(&attributes, stack_bytes()); /* too few leave the default */
    pthread_mutex_lock(&gate);
    int started = 0;
    for (; started < count; started++) {
        all[started].gate = &gate;
        if (pthread_create(&all[started].thread, &attributes, wait_at_gate, &all[started])) break;
    }
    pthread_mutex_unlock(&gate);
    for (int i = 0; i < started; i++) pthread_join(all[i].thread, NULL);
    for (int i = 0; i < started; i++) await_release(all[i].id);
    pthread_attr_destroy(&attributes);
    lace_free(all);
    return started;
}

/* Near a limit the team takes half of what is left, since the data and the host need the rest. */
static int grow_team(int wanted) {
    int more = wanted - team_size;
    pthread_mutex_lock(&starting);
    for (int started; more > 0; more = LACE_MIN(started, more) / 2) {
        started = try_threads(more + SPARE_THREADS);
        if (started == more + SPARE_THREADS) break;
    }
    const int size = team_size + more;
#pragma omp parallel num_threads(size)
    sched_yield(); /* the compiler would drop an empty region */
    pthread_mutex_unlock(&starting);
    if (size < wanted) most_threads = size;
    return size;
}

int lace_threads_for_team(int wanted) {
    if (lace_threads_lost()) return 1;
    wanted = LACE_MIN(wanted, most_threads);
    team_size = wanted > team_size ? grow_team(wanted) : wanted;
    return team_size;
}

bool lace_thread_start(pthread_t *thread, void *(*run)(void *), void *argument) {
    const bool teams_grow = !lace_threads_lost();
    if (teams_grow) pthread_mutex_lock(&starting);
    const bool started = pthread_create(thread, NULL, run, argument) == 0;
    if (teams_grow) pthread_mutex_unlock(&starting);
    return started;
}
