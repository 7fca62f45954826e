#include "base/parallel.h"

#include "base/memory.h"
#include "base/threads.h"

#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

/* A thread's share of the pieces. It takes them from the front, and helpers from the back. */
typedef struct share {
    _Alignas(128) _Atomic uint64_t taken; /* from the front in the low half, the back in the high */
} share;

enum { MOST_SHARES = 64 };

typedef struct team_work {
    lace_range_task *task;
    void *context;
    int64_t count, grain, pieces;
    int share_count;
    share shares[MOST_SHARES];
} team_work;

static void run_share(team_work *work, int index, bool from_back, int worker) {
    const int64_t first = work->pieces * index / work->share_count;
    const int64_t end = work->pieces * (index + 1) / work->share_count;
    _Atomic uint64_t *taken = &work->shares[index].taken;
    /* Looking first leaves a finished share's cache line unwritten. */
    for (uint64_t seen = *taken; (int64_t)((uint32_t)seen + (seen >> 32)) < end - first;
         seen = *taken) {
        seen = atomic_fetch_add(taken, from_back ? UINT64_C(1) << 32 : 1);
        const int64_t front = (uint32_t)seen, back = (int64_t)(seen >> 32);
        if (front + back >= end - first) return;
        const int64_t begin = (from_back ? end - 1 - back : first + front) * work->grain;
        work->task(work->context, begin, LACE_MIN(begin + work->grain, work->count), worker);
    }
}

/* Each thread starts on the same fraction of every range, so that one pass finds in its core's
 * cache what the last one left there. */
static void run_shares(team_work *work, int worker) {
    for (int i = 0; i < work->share_count; i++)
        run_share(work, (worker + i) % work->share_count, i > 0, worker);
}

void lace_parallel_for(int threads, int64_t count, int64_t grain, lace_range_task *task,
                       void *context) {
    const int64_t pieces = lace_divide_up(count, grain);
    const bool shared = threads > 1 && pieces > 1 && pieces <= INT32_MAX && !omp_in_parallel();
    threads = shared ? lace_threads_for_team(threads) : 1;
    if (threads == 1) {
        for (int64_t begin = 0; begin < count; begin += grain)
            task(context, begin, LACE_MIN(begin + grain, count), 0);
        return;
    }
    team_work work;
    work.task = task;
    work.context = context;
    work.count = count;
    work.grain = grain;
    work.pieces = pieces;
    work.share_count = LACE_MIN(threads, MOST_SHARES);
    for (int i = 0; i < work.share_count; i++) atomic_init(&work.shares[i].taken, 0);
        /* Always the whole team: changing its size makes the runtime end and restart threads. */
#pragma omp parallel num_threads(threads)
    run_shares(&work, omp_get_thread_num());
}

typedef struct attempt {
    lace_item_task *task;
    void *context;
    pthread_mutex_t lock;
    _Atomic int64_t failed_index;
    lace_status status;
    char message[LACE_MESSAGE_BYTES];
} attempt;

static void try_item(void *context, int64_t index, int64_t end, int worker) {
    (void)end;
    attempt *all = context;
    if (index > all->failed_index) return;
    const lace_status status = all->task(all->context, index, worker);
    if (status == LACE_OK) return;
    pthread_mutex_lock(&all->lock);
    if (index < all->failed_index) {
        all->failed_index = index;
        all->status = status;
        (void)snprintf(all->message, sizeof all->message, "%s", lace_last_error());
    }
    pthread_mutex_unlock(&all->lock);
}

lace_status lace_parallel_try(int threads, int64_t count, lace_item_task *task, void *context) {
    attempt all = {task, context, PTHREAD_MUTEX_INITIALIZER, count, LACE_OK, ""};
    lace_parallel_for(threads, count, 1, try_item, &all);
    return all.status == LACE_OK ? LACE_OK : LACE_FAIL(all.status, "%s", all.message);
}

double lace_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
