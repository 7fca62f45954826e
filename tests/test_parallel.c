/* How work is shared among threads, and how many there are by default. */
#include "base/parallel.h"
#include "base/processors.h"
#include "support/testing.h"

#include <limits.h>
#include <stdatomic.h>

enum { MOST_ITEMS = 1000 };

typedef struct visits {
    int threads;
    int64_t grain;
    _Atomic int counts[MOST_ITEMS], faults;
} visits;

static void visit(void *context, int64_t begin, int64_t end, int worker) {
    visits *all = context;
    all->faults += worker >= all->threads || begin % all->grain != 0 || end - begin > all->grain;
    for (int64_t i = begin; i < end; i++) all->counts[i]++;
}

static void every_item_is_visited_once(void **state) {
    (void)state;
    const int thread_counts[] = {1, 2, 5, 70};
    const int64_t item_counts[] = {0, 1, 3, 64, MOST_ITEMS};
    for (int t = 0; t < 4; t++) {
        for (int c = 0; c < 5; c++) {
            visits all = {thread_counts[t], .grain = 1 + (t + c) % 3 * 3};
            lace_parallel_for(all.threads, item_counts[c], all.grain, visit, &all);
            assert_int_equal(all.faults, 0);
            for (int i = 0; i < MOST_ITEMS; i++)
                assert_int_equal(all.counts[i], i < item_counts[c]);
        }
    }
}

static int quota_with(const char *memberships, const char *mount) {
    return lace_processor_quota(scratch_text("memberships", memberships), scratch_path(mount));
}

static void the_least_quota_above_a_group_counts(void **state) {
    (void)state;
    scratch_text("unified/jobs/cpu.max", "350000 100000\n");
    scratch_text("unified/jobs/free/cpu.max", "max 100000\n");
    scratch_text("unified/jobs/small/cpu.max", "20000 100000\n");
    assert_int_equal(quota_with("0::/jobs/free\n", "unified"), 3);
    assert_int_equal(quota_with("0::/jobs/small\n", "unified"), 1);
    assert_int_equal(quota_with("0::/\n", "unified"), INT_MAX);
    assert_int_equal(quota_with("not a membership\n", "unified"), INT_MAX);
    assert_int_equal(lace_processor_quota(scratch_path("none"), scratch_path("unified")), INT_MAX);
}

static void an_old_container_has_its_quota_at_the_mount(void **state) {
    (void)state;
    scratch_text("old/cpu/cpu.cfs_quota_us", "400000\n");
    scratch_text("old/cpu/cpu.cfs_period_us", "100000\n");
    assert_int_equal(quota_with("3:cpuset:/\n2:cpu,cpuacct:/docker/abc\n", "old"), 4);
    assert_int_equal(quota_with("3:cpuset:/docker/abc\n", "old"), INT_MAX);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_item_is_visited_once),
        cmocka_unit_test(the_least_quota_above_a_group_counts),
        cmocka_unit_test(an_old_container_has_its_quota_at_the_mount),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
