#include "base/fork.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

/* Weak, since glibc has it only from 2.32 and the wheel is built for older ones too. */
extern char __libc_single_threaded
    __attribute__((weak)); /* NOLINT(*reserved-identifier,cert-dcl*) */

static atomic_int generation = 1;
static atomic_bool had_threads_at_fork, threads_lost;

static void before_fork(void) {
    had_threads_at_fork = !&__libc_single_threaded || !__libc_single_threaded;
}

static void in_forked_child(void) {
    generation++;
    threads_lost = threads_lost || had_threads_at_fork;
}

/* On loading, as another library may start the shared runtime's threads before lacenet does. */
__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, NULL, in_forked_child);
}

int lace_fork_generation(void) { return generation; }

bool lace_threads_lost(void) { return threads_lost; }

bool lace_claim_abandoned(const lace_claim *claim) {
    const int holder = __atomic_load_n(&claim->generation, __ATOMIC_RELAXED);
    return holder != 0 && holder != generation;
}

static bool try_claim(lace_claim *claim) {
    int nobody = 0;
    return __atomic_compare_exchange_n(&claim->generation, &nobody, generation, false,
                                       __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

static lace_status refuse_abandoned(const char *object) {
    return LACE_FAIL(LACE_ERROR_ARGUMENT,
                     "this %s was in the middle of a call when the process was forked; make a "
                     "new one in the child",
                     object);
}

lace_status lace_claim_take(lace_claim *claim, const char *object) {
    if (try_claim(claim)) return LACE_OK;
    if (lace_claim_abandoned(claim)) return refuse_abandoned(object);
    return LACE_FAIL(LACE_ERROR_ARGUMENT,
                     "this %s is in use by another call; give each thread its own", object);
}

lace_status lace_claim_await(lace_claim *claim, const char *object) {
    const struct timespec pause = {.tv_nsec = 20000};
    while (!try_claim(claim)) {
        if (lace_claim_abandoned(claim)) return refuse_abandoned(object);
        nanosleep(&pause, NULL);
    }
    return LACE_OK;
}

lace_status lace_claim_give(lace_claim *claim, lace_status status) {
    __atomic_store_n(&claim->generation, 0, __ATOMIC_RELEASE);
    return status;
}
