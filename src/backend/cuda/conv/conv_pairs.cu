/* Compacting a table into a list of pairs for each tap. A warp takes one run of one tap's rows:
 * first it counts their pairs, and then it writes them after those of the runs before. */
#include "backend/cuda/conv/layouts_build.cuh"
#include "backend/cuda/primitives/grouped.cuh"
#include "backend/cuda/slots.cuh"

#include <algorithm>

namespace lace_cuda {
namespace {

constexpr int BATCH = TABLE_ROWS / WARP; /* the loads that a lane has in flight */
constexpr int MOST_RUNS = 1024;
constexpr int WARPS = BLOCK / WARP;

struct run_plan {
    tap_table reads;
    column_starts columns;
    int32_t lists, runs, run_rows;
    int32_t *run_counts; /* [lists, runs] */
    row_pair *pairs;
    int32_t *counts;
    int64_t capacity;
    pair_lists *made; /* on the host */

    /* Turns masks into entries. All the loads of one kind go first. */
    template <bool EXACT>
    __device__ void read_columns(int32_t tap, int32_t row, int32_t (&fine)[BATCH]) const {
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            const auto mask = static_cast<uint32_t>(fine[i]);
            const bool reads_one = mask >> tap & 1;
            const int32_t site =
                EXACT ? columns.site(tap, reads_one ? row + i * WARP : 0, mask) : 0;
            fine[i] = reads_one ? site : LACE_TAP_ABSENT;
        }
        if (EXACT && columns.numbers.row_of_site)
            for (int32_t &entry : fine) entry = columns.numbers.row(entry);
    }

    /* Calls `visit` with each row of a run, the lanes side by side, and what it reads. Unless
     * EXACT, only whether that is a row counts. */
    template <bool EXACT, typename Visit>
    __device__ void walk(int32_t list, int32_t run, Visit visit) const {
        const int64_t first = int64_t{run} * run_rows;
        const int64_t end = LACE_MIN(first + run_rows, int64_t{reads.rows});
        for (int64_t batch = first; batch < end; batch += TABLE_ROWS) {
            const auto row = static_cast<int32_t>(batch + lane_index());
            const bool by_mask = reads.masks && (columns.rows || !EXACT);
            const int32_t *from = by_mask ? reinterpret_cast<const int32_t *>(reads.masks)
                                          : reads.entries + list * reads.pitch;
            int32_t fine[BATCH];
#pragma unroll
            for (int i = 0; i < BATCH; i++) fine[i] = from[row + i * WARP];
            if (by_mask) read_columns<EXACT>(list, row, fine);
#pragma unroll
            for (int i = 0; i < BATCH; i++) visit(row_pair{fine[i], row + i * WARP});
        }
    }
};

/* By a whole warp. */
__device__ __forceinline__ int32_t pairs_before(const int32_t *run_counts, int32_t run) {
    int32_t count = 0;
#pragma unroll BATCH
    for (int32_t earlier = lane_index(); earlier < run; earlier += WARP)
        count += run_counts[earlier];
    return __reduce_add_sync(ALL_LANES, count);
}

/* Calls body(plan, list, run) in the warp that has them. A block's warps share a run's rows. */
template <typename Body>
__device__ __forceinline__ void for_own_run(const job_group<run_plan> &group, Body body) {
    uint32_t block = blockIdx.x;
    const run_plan &plan = group.job_of(&block);
    const auto warp = static_cast<int32_t>(block * WARPS) + warp_index();
    await_previous_kernel();
    if (warp < plan.lists * plan.runs) body(plan, warp % plan.lists, warp / plan.lists);
}

__global__ void count_pairs_kernel(const __grid_constant__ job_group<run_plan> group) {
    for_own_run(group, [](const run_plan &plan, int32_t list, int32_t run) {
        int32_t count = 0;
        plan.walk<false>(list, run, [&](row_pair pair) { count += pair.fine >= 0; });
        count = __reduce_add_sync(ALL_LANES, count);
        if (lane_index() == 0) plan.run_counts[list * plan.runs + run] = count;
    });
}

__global__ void list_pairs_kernel(const __grid_constant__ job_group<run_plan> group) {
    for_own_run(group, [](const run_plan &plan, int32_t list, int32_t run) {
        int32_t count = pairs_before(plan.run_counts + list * plan.runs, run);
        row_pair *pairs = plan.pairs + list * plan.capacity;
        plan.walk<true>(list, run, [&](row_pair pair) {
            const uint32_t present = __ballot_sync(ALL_LANES, pair.fine >= 0);
            if (pair.fine >= 0) pairs[count + lanes_before(present)] = pair;
            count += __popc(present);
        });
        if (run == plan.runs - 1 && lane_index() == 0) plan.counts[list] = count;
    });
}

lace_status begin(lace_device *device, const map_job &job, run_plan *plan) {
    const map_storage &storage = storage_of(job.map);
    const tap_table &reads = storage.reads;
    const bool symmetric = lace_window_is_symmetric(&job.map->window);
    *plan = {reads, job.columns, symmetric ? (reads.taps + 1) / 2 : reads.taps};
    plan->made = &storage.conv->pairs;
    plan->run_rows = divide_up(reads.rows, MOST_RUNS * TABLE_ROWS) * TABLE_ROWS;
    plan->runs = divide_up(reads.rows, plan->run_rows);
    LACE_TAKE(&device->memory, plan->counts, plan->lists);
    LACE_TAKE(&device->memory, plan->run_counts, int64_t{plan->lists} * plan->runs);
    return LACE_OK;
}

/* Room for every row in every list is mostly wasted. Where that is much, the host waits for the
 * counts. The last list, a submanifold window's centre, then alone may exceed the capacity. */
lace_status take_lists(lace_device *device, run_plan *plan) {
    const int32_t lists = plan->lists, runs = plan->runs;
    plan->capacity = plan->reads.rows;
    if (lists * plan->capacity >= entries_worth_a_wait(device)) {
        const int32_t *run_counts = plan->run_counts;
        int32_t *counts = plan->counts;
        int32_t *host;
        LACE_TRY(for_each(device, int64_t{lists} * WARP, [=] __device__(int64_t i) {
            const int32_t count = pairs_before(run_counts + i / WARP * runs, runs);
            if (lane_index() == 0) counts[i / WARP] = count;
        }));
        LACE_TAKE(&device->host, host, lists);
        LACE_TRY(download(device, host, counts, lists * sizeof *host));
        plan->capacity = *std::max_element(host, host + LACE_MAX(lists - 1, 1));
        lace_pool_give(&device->host, host);
    }
    LACE_TAKE(&device->memory, plan->pairs, (lists - 1) * plan->capacity + plan->reads.rows);
    return LACE_OK;
}

} // namespace

lace_status pair_lists_build(lace_device *device, const map_job *jobs, int32_t count) {
    run_plan *plans;
    LACE_TAKE(&device->host, plans, count);
    int32_t total = 0;
    for (const map_job *job = jobs; job < jobs + count; job++)
        if (choose_layouts(*job->map).pairs) LACE_TRY(begin(device, *job, &plans[total++]));
    const auto describe = [&](int32_t i, run_plan *plan) {
        *plan = plans[i];
        return divide_up(plan->lists * plan->runs, WARPS);
    };
    LACE_TRY(launch_grouped(device, count_pairs_kernel, BLOCK, total, describe));
    for (run_plan *plan = plans; plan < plans + total; plan++) {
        LACE_TRY(take_lists(device, plan));
        *plan->made = {plan->pairs, plan->counts, plan->capacity, plan->lists};
    }
    LACE_TRY(launch_grouped(device, list_pairs_kernel, BLOCK, total, describe));
    for (int32_t i = 0; i < total; i++) lace_pool_give(&device->memory, plans[i].run_counts);
    lace_pool_give(&device->host, plans);
    return LACE_OK;
}

} // namespace lace_cuda
