/* Choosing an implicit GEMM's tile from its sizes, and launching it. */
#include "backend/cuda/conv/gemm/gemm.cuh"

#include "backend/cuda/conv/conv_math.cuh"

#include <numeric>

namespace lace_cuda {
namespace {

constexpr int FEWEST_STAGES = 2;
constexpr int FEWEST_BULK_VECTORS = 128; /* shorter TMA copies are slower than plain ones */
/* Two blocks on an SM have half the stages each, which the longest of a few sorted tiles feels. */
constexpr int FEW_SORTED_ROUNDS = 12;

int32_t job_count(const gemm_task &task, const gemm_kernel &kernel) {
    return divide_up(static_cast<int32_t>(task.y.rows), TILE_ROWS) *
           divide_up(task.weights.columns, kernel.columns);
}

/* The time of the busiest SM, in cycles for each line of a tile that has all taps. */
double estimate(const lace_device *device, const gemm_task &task, const gemm_kernel &kernel) {
    constexpr double SORTED_SHARE = 0.55; /* of the taps, in the average sorted tile */
    const int processors = queue_of(device).processors;
    const int32_t jobs = job_count(task, kernel);
    const double rounds = task.order.rows ? LACE_MAX(SORTED_SHARE * jobs / processors, 1.0)
                                          : divide_up(jobs, processors);
    return rounds * kernel.step_cycles;
}

gemm_kernels kernels_for(const lace_device *device, const gemm_task &task) {
    const bool hopper = queue_of(device).hopper;
    if (task.weights.is_int8()) return hopper ? wgmma_int8_kernels() : mma_int8_kernels();
    return hopper ? wgmma_gemm_kernels(device) : mma_gemm_kernels(device);
}

const gemm_kernel &choose(const lace_device *device, const gemm_task &task) {
    const gemm_kernels kernels = kernels_for(device, task);
    const gemm_kernel *best = kernels.first;
    for (int i = 1; i < kernels.count; i++) {
        const gemm_kernel &kernel = kernels.first[i];
        if (task.weights.banded() && BAND_COLUMNS % kernel.columns) continue;
        if (estimate(device, task, kernel) < estimate(device, task, *best)) best = &kernel;
    }
    return *best;
}

/* The last tile of an input gradient may have the background's row, which no table holds. */
int32_t stored_rows(const neighbour_table &from) {
    if (from.kind != table_kind::TABLE) return 0;
    return from.first_tap_sum < 0 ? INT32_MAX : from.table.rows / TILE_ROWS * TILE_ROWS;
}

/* How the producers share the work, once the stages and groups are known. */
void plan_producers(const lace_device *device, const gemm_task &task, const gemm_kernel &kernel,
                    gemm_plan *plan) {
    const packed_weights &weights = task.weights;
    /* A warp more than a lap ahead would mistake one phase of a barrier for another. */
    plan->turns = LACE_MIN(PRODUCER_WARPS / kernel.sharers, plan->stages);
    plan->turn_taps = plan->turns * K_TILE_VECTORS / weights.vectors;
    plan->turn_vectors = plan->turns * K_TILE_VECTORS % weights.vectors;
    plan->reciprocal = (1 << RECIPROCAL_BITS) / weights.vectors + 1;
    plan->stored_rows = stored_rows(task.from);
    plan->cached = task.from.background >= 0;
    /* Where a tile has all the columns, a group's vectors lie together. */
    const int32_t run = kernel.columns == weights.padded_columns
                            ? LACE_MIN(plan->group_vectors, K_TILE_VECTORS / kernel.sharers)
                            : 1;
    if (queue_of(device).hopper && run * kernel.columns >= FEWEST_BULK_VECTORS)
        plan->bulk_vectors = run;
}

/* In float32 sums of squares would lose more than storing does, where the mean is large. */
bool can_measure(const lace_device *device, const gemm_task &task, const gemm_plan &plan) {
    return device->dtype != LACE_F32 && plan.jobs > 0 &&
           task.y.channels % vector_values(device) == 0 && task.activation == LACE_IDENTITY;
}

} // namespace

lace_status run_gemm(lace_device *device, const gemm_task &task, lace_moments *moments) {
    const gemm_kernel &kernel = choose(device, task);
    const int processors = queue_of(device).processors;
    gemm_plan plan = {nullptr, task.weights.taps};
    if (task.order.rows) plan = {task.order.schedule, task.order.bundle_taps};
    plan.column_tiles = divide_up(task.weights.columns, kernel.columns);
    plan.jobs = job_count(task, kernel);
    plan.group_vectors = std::gcd(task.weights.vectors, K_TILE_VECTORS);
    plan.groups = K_TILE_VECTORS / plan.group_vectors;

    const size_t other_bytes =
        PIPELINE_BARRIER_BYTES +
        PRODUCER_WARPS * producer_bytes(TILE_ROWS / kernel.sharers, plan.groups);
    const auto stages_with = [&](int blocks) {
        return static_cast<int>((shared_share(device, blocks) - other_bytes) / kernel.stage_bytes);
    };
    const bool few = plan.jobs <= (task.order.rows ? FEW_SORTED_ROUNDS : 1) * processors;
    const int blocks = few || stages_with(kernel.blocks) < FEWEST_STAGES ? 1 : kernel.blocks;
    /* Stages that would stay empty only keep the next kernel from starting beside this one. */
    const int32_t steps = divide_up(task.weights.taps * task.weights.vectors, K_TILE_VECTORS);
    const int useful = plan.jobs <= processors ? LACE_MIN(steps, MOST_STAGES) : MOST_STAGES;
    plan.stages = LACE_MIN(stages_with(blocks), useful);
    plan_producers(device, task, kernel, &plan);
    const launch_shape shape = {static_cast<unsigned>(LACE_MIN(plan.jobs, blocks * processors)),
                                GEMM_THREADS, plan.stages * kernel.stage_bytes + other_bytes};
    if (moments && can_measure(device, task, plan)) {
        moments->parts = static_cast<int32_t>(shape.blocks.x) * TILE_ROWS / kernel.warp_rows;
        LACE_TAKE(&device->memory, plan.moments, int64_t{moments->parts} * task.y.channels);
        moments->sums = &plan.moments->x;
    }
    return launch(device, kernel.function, shape, task, plan);
}

} // namespace lace_cuda
