/* The limits of the process's control groups, of version 1 or 2. */
#ifndef LACE_BASE_CGROUP_H
#define LACE_BASE_CGROUP_H

#include <stdint.h>

/* Each is the least of the process's own group and those above it, or INT64_MAX. */
typedef struct lace_cgroup_limits {
    int64_t processors; /* whole ones */
    int64_t bytes;
} lace_cgroup_limits;

/* `memberships` is a file like /proc/self/cgroup, and `mount` a folder like /sys/fs/cgroup. */
lace_cgroup_limits lace_cgroup_limits_in(const char *memberships, const char *mount);

static inline lace_cgroup_limits lace_own_cgroup_limits(void) {
    return lace_cgroup_limits_in("/proc/self/cgroup", "/sys/fs/cgroup");
}

/* The bytes that the process may use: the least of the machine's, its groups' and its rlimits. */
int64_t lace_usable_memory(void);

#endif
