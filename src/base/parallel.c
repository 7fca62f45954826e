#include "base/parallel.h"

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

/* Reads the numbers that a control-group file begins with, and gives how many there were. */
static int read_numbers(const char *path, int64_t *numbers, int capacity) {
    lace_buffer text = {0};
    if (!lace_path_exists(path) || lace_file_read_start(path, 64, &text) != LACE_OK) return 0;
    lace_span rest = {text.data, text.data + text.size}, word;
    int count = 0;
    while (count < capacity && lace_span_word(&rest, "", &word) &&
           lace_span_integer(word, &numbers[count]))
        count++;
    lace_buffer_free(&text);
    return count;
}

static int allowed_threads;

static void count_allowed_threads(void) {
    allowed_threads = omp_get_max_threads(); /* follows the affinity mask and OMP_NUM_THREADS */
    int64_t share[2] = {0, 0};               /* processor time allowed, and per how long */
    if (read_numbers("/sys/fs/cgroup/cpu.max", share, 2) != 2) {
        read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", &share[0], 1);
        read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_period_us", &share[1], 1);
    }
    if (share[0] > 0 && share[1] > 0)
        allowed_threads = (int)LACE_MIN(allowed_threads, LACE_MAX(share[0] / share[1], 1));
}

int lace_default_threads(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, count_allowed_threads);
    return allowed_threads;
}

void lace_parallel_for(int threads, int64_t count, int64_t grain, lace_range_task *task,
                       void *context) {
    const int64_t pieces = lace_divide_up(count, grain);
    if (threads <= 1 || pieces <= 1) {
        for (int64_t begin = 0; begin < count; begin += grain)
            task(context, begin, LACE_MIN(begin + grain, count), 0);
        return;
    }
    /* Always the whole team: changing its size makes the runtime end and restart threads. */
#pragma omp parallel for num_threads(threads) schedule(dynamic)
    for (int64_t piece = 0; piece < pieces; piece++)
        task(context, piece * grain, LACE_MIN((piece + 1) * grain, count), omp_get_thread_num());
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
