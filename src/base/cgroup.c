#include "base/cgroup.h"

#include "base/path.h"
#include "base/text.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* A word of a group's file, or 0 if it is missing or is no number, as "max" is not. */
static int64_t read_number(const char *folder, const char *name, int index) {
    char path[PATH_MAX + 32], text[64] = "";
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    lace_span rest = {text, text + fread(text, 1, sizeof text - 1, file)}, word = {0};
    (void)fclose(file);
    int64_t number = 0;
    for (; index >= 0; index--)
        if (!lace_span_word(&rest, "", &word)) return 0;
    return lace_span_integer(word, &number) ? number : 0;
}

static void lower_time(lace_cgroup_limits *limits, int64_t quota, int64_t period) {
    if (quota > 0 && period > 0)
        limits->processors = LACE_MIN(limits->processors, LACE_MAX(quota / period, 1));
}

static void lower_to_group(lace_cgroup_limits *limits, const char *folder) {
    static const char *const memory[] = {"memory.max", "memory.high", "memory.limit_in_bytes"};
    lower_time(limits, read_number(folder, "cpu.max", 0), read_number(folder, "cpu.max", 1));
    lower_time(limits, read_number(folder, "cpu.cfs_quota_us", 0),
               read_number(folder, "cpu.cfs_period_us", 0));
    for (int i = 0; i < LACE_COUNT_OF(memory); i++) {
        const int64_t bytes = read_number(folder, memory[i], 0);
        if (bytes > 0) limits->bytes = LACE_MIN(limits->bytes, bytes);
    }
}

/* A container may have its own group at the mount, and yet be told the host's name for it. So the
 * group is the longest end of its name that is there. */
static void lower_to_hierarchy(lace_cgroup_limits *limits, const char *mount,
                               const char *controller, const char *group) {
    char folder[PATH_MAX];
    const size_t root = strlen(mount) + strlen(controller);
    for (;; group = strchrnul(group + 1, '/')) {
        (void)snprintf(folder, sizeof folder, "%s%s%s", mount, controller, group);
        if (!*group || lace_path_is_folder(folder)) break;
    }
    for (char *slash = folder + strlen(folder); slash && slash >= folder + root;
         slash = strrchr(folder, '/')) {
        *slash = '\0';
        lower_to_group(limits, folder);
    }
}

/* The line is number:controllers:group, and names no controller in version 2. */
static void lower_to_membership(lace_cgroup_limits *limits, const char *mount, char *line) {
    line[strcspn(line, "\n")] = '\0';
    const char *first = strchr(line, ':'), *second = first ? strchr(first + 1, ':') : NULL;
    if (!second || second[1] != '/') return;
    if (second == first + 1) lower_to_hierarchy(limits, mount, "", second + 1);
    for (lace_span rest = {first + 1, second}, name; lace_span_word(&rest, ",", &name);) {
        if (lace_span_is(name, "cpu")) lower_to_hierarchy(limits, mount, "/cpu", second + 1);
        if (lace_span_is(name, "memory")) lower_to_hierarchy(limits, mount, "/memory", second + 1);
    }
}

lace_cgroup_limits lace_cgroup_limits_in(const char *memberships, const char *mount) {
    lace_cgroup_limits limits = {INT64_MAX, INT64_MAX};
    FILE *file = fopen(memberships, "re");
    if (!file) return limits;
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);)
        lower_to_membership(&limits, mount, line);
    (void)fclose(file);
    return limits;
}

int64_t lace_usable_memory(void) {
    static const int resources[] = {RLIMIT_AS, RLIMIT_DATA};
    const int64_t machine = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    const int64_t groups = lace_own_cgroup_limits().bytes;
    int64_t bytes = LACE_MIN(machine, groups);
    for (int i = 0; i < LACE_COUNT_OF(resources); i++) {
        struct rlimit limit;
        if (getrlimit(resources[i], &limit) == 0 && limit.rlim_cur < (rlim_t)bytes)
            bytes = (int64_t)limit.rlim_cur;
    }
    return bytes;
}
