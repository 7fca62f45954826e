#include "base/parallel.h"

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

#include <limits.h>
#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

/* Reads the numbers that a control group's file begins with, and gives how many there were. */
static int read_numbers(const char *mount, lace_span group, const char *name, int64_t *numbers,
                        int capacity) {
    char path[PATH_MAX];
    lace_buffer text = {0};
    (void)snprintf(path, sizeof path, "%s%.*s/%s", mount, (int)(group.end - group.begin),
                   group.begin, name);
    if (!lace_path_exists(path) || lace_file_read_start(path, 64, &text) != LACE_OK) return 0;
    lace_span rest = lace_buffer_span(&text), word;
    int count = 0;
    while (count < capacity && lace_span_word(&rest, "", &word) &&
           lace_span_integer(word, &numbers[count]))
        count++;
    lace_buffer_free(&text);
    return count;
}

/* The least quota, in whole processors, of a group and those above it. */
static int64_t quota_of(const char *mount, lace_span group) {
    for (int64_t least = INT_MAX;;) {
        int64_t share[2] = {0, 0}; /* processor time allowed, and per how long */
        if (read_numbers(mount, group, "cpu.max", share, 2) != 2) {
            read_numbers(mount, group, "cpu.cfs_quota_us", &share[0], 1);
            read_numbers(mount, group, "cpu.cfs_period_us", &share[1], 1);
        }
        if (share[0] > 0 && share[1] > 0) least = LACE_MIN(least, LACE_MAX(share[0] / share[1], 1));
        if (group.end == group.begin) return least;
        do group.end--;
        while (group.end > group.begin && *group.end != '/');
    }
}

/* Whether a list with commas has the controller of processor time. */
static bool controls_time(lace_span controllers) {
    for (lace_span word; lace_span_word(&controllers, ",", &word);)
        if (lace_span_is(word, "cpu")) return true;
    return false;
}

int lace_processor_quota(const char *memberships, const char *mount) {
    char old_mount[PATH_MAX];
    lace_buffer text = {0};
    int64_t least = INT_MAX;
    (void)snprintf(old_mount, sizeof old_mount, "%s/cpu", mount);
    if (!lace_path_exists(memberships) || lace_file_read(memberships, &text) != LACE_OK)
        return INT_MAX;
    lace_lines lines = lace_lines_of(text.data, text.size);
    for (lace_span line; lace_lines_next(&lines, &line);) { /* number:controllers:group */
        const char *first = memchr(line.begin, ':', (size_t)(line.end - line.begin));
        const char *second = first ? memchr(first + 1, ':', (size_t)(line.end - first - 1)) : NULL;
        if (!second) continue;
        const bool unified = second == first + 1;
        if (!unified && !controls_time((lace_span){first + 1, second})) continue;
        const int64_t quota =
            quota_of(unified ? mount : old_mount, (lace_span){second + 1, line.end});
        least = LACE_MIN(least, quota);
    }
    lace_buffer_free(&text);
    return (int)least;
}

static int allowed_threads;

static void count_allowed_threads(void) {
    const int quota = lace_processor_quota("/proc/self/cgroup", "/sys/fs/cgroup");
    const int available = omp_get_max_threads(); /* follows the affinity mask and OMP_NUM_THREADS */
    allowed_threads = LACE_MIN(available, quota);
}

int lace_default_threads(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, count_allowed_threads);
    return allowed_threads;
}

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
    if (threads <= 1 || pieces <= 1 || pieces > INT32_MAX || omp_in_parallel()) {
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
