#include "base/processors.h"

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

#include <limits.h>
#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#if __has_include(<sys/single_threaded.h>)
#include <stdatomic.h>
#include <sys/single_threaded.h>
#define NEVER_HAD_THREADS __libc_single_threaded
#else
#define NEVER_HAD_THREADS false
#endif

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

static atomic_bool had_threads_at_fork, threads_lost;

static void before_fork(void) { had_threads_at_fork = !NEVER_HAD_THREADS; }

static void in_forked_child(void) { threads_lost = threads_lost || had_threads_at_fork; }

/* On loading, as another library may start the shared runtime's threads before lacenet does. */
__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, NULL, in_forked_child);
}

bool lace_threads_lost(void) { return threads_lost; }

static int allowed_threads;

static void count_allowed_threads(void) {
    const int quota = lace_processor_quota("/proc/self/cgroup", "/sys/fs/cgroup");
    const int available = omp_get_max_threads(); /* follows the affinity mask and OMP_NUM_THREADS */
    allowed_threads = LACE_MIN(available, quota);
}

int lace_default_threads(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, count_allowed_threads);
    return threads_lost ? 1 : allowed_threads;
}
