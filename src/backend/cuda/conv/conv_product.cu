/* Choosing a product's tile from its sizes, and launching it. */
#include "backend/cuda/conv/conv_product.cuh"

#include "backend/cuda/conv/conv_math.cuh"

namespace lace_cuda {
namespace {

constexpr int FEWEST_STAGES = 2;
constexpr int FEWEST_BULK_COLUMNS = 128; /* shorter bulk copies are slower than plain ones */

int32_t job_count(const product &task, const product_kernel &kernel) {
    return divide_up(static_cast<int32_t>(task.y.rows), kernel.rows) *
           divide_up(task.weights.columns, kernel.columns);
}

/* The time of the busiest multiprocessor, in cycles for each line of a tile that has all taps. */
double estimate(const lace_device *device, const product &task, const product_kernel &kernel) {
    constexpr double SORTED_SHARE = 0.55; /* of the taps, in the average sorted tile */
    const int processors = queue_of(device).processors;
    const int32_t jobs = job_count(task, kernel);
    const double rounds = task.order.rows ? LACE_MAX(SORTED_SHARE * jobs / processors, 1.0)
                                          : divide_up(jobs, processors);
    return rounds * kernel.step_cycles;
}

int stages_for(const lace_device *device, const product_kernel &kernel, int blocks) {
    return static_cast<int>((shared_share(device, blocks) - kernel.other_bytes) /
                            kernel.stage_bytes);
}

const product_kernel &choose(const lace_device *device, const product &task) {
    const product_kernels kernels =
        queue_of(device).hopper ? wgmma_product_kernels(device) : mma_product_kernels(device);
    const product_kernel *best = kernels.first;
    for (int i = 1; i < kernels.count; i++) {
        const product_kernel &kernel = kernels.first[i];
        if (task.weights.banded() && BAND_COLUMNS % kernel.columns) continue;
        if (estimate(device, task, kernel) < estimate(device, task, *best)) best = &kernel;
    }
    return *best;
}

} // namespace

lace_status run_product(lace_device *device, const product &task) {
    const product_kernel &kernel = choose(device, task);
    const int processors = queue_of(device).processors;
    product_plan plan = {};
    plan.bundle_taps = task.weights.taps;
    if (task.order.rows) {
        plan.schedule = kernel.rows == TALL_TILE ? task.order.tall_tiles : task.order.short_tiles;
        plan.bundle_taps = task.order.bundle_taps;
    }
    plan.column_tiles = divide_up(task.weights.columns, kernel.columns);
    plan.jobs = job_count(task, kernel);
    plan.cached = task.from.background >= 0;
    plan.bulk_weights = queue_of(device).hopper && kernel.columns >= FEWEST_BULK_COLUMNS;

    int blocks = kernel.blocks;
    if (plan.jobs <= processors || stages_for(device, kernel, blocks) < FEWEST_STAGES) blocks = 1;
    /* Stages that would stay empty only keep the next kernel from starting beside this one. */
    const int32_t steps = divide_up(task.weights.taps * task.weights.pieces, LINE_PIECES);
    const int useful = plan.jobs <= processors ? LACE_MIN(steps, MOST_STAGES) : MOST_STAGES;
    plan.stages = LACE_MIN(stages_for(device, kernel, blocks), useful);
    const launch_shape shape = {static_cast<unsigned>(LACE_MIN(plan.jobs, blocks * processors)),
                                PRODUCT_THREADS,
                                plan.stages * kernel.stage_bytes + kernel.other_bytes};
    return launch(device, kernel.function, shape, task, plan);
}

} // namespace lace_cuda
