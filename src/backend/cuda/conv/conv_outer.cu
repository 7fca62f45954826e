/* Choosing the weight gradient's tile and parts from its sizes, and launching it. */
#include "backend/cuda/conv/conv_outer.cuh"

#include "backend/cuda/conv/conv_math.cuh"

namespace lace_cuda {
namespace {

constexpr int FEWEST_STEPS = 4; /* that repay a part's writing and adding */
constexpr int LISTED_SHARE = 4; /* about one entry in this many of a table makes a pair */

int32_t tile_count(const weight_parts &parts, const outer_kernel &kernel) {
    return divide_up(parts.rows, kernel.rows) * divide_up(parts.columns, kernel.columns);
}

const outer_kernel &choose(const lace_device *device, const outer_product &task,
                           const weight_parts &parts) {
    const outer_kernel *best = nullptr;
    int64_t least = INT64_MAX;
    const auto consider = [&](outer_kernels kernels) {
        for (const outer_kernel *kernel = kernels.first; kernel < kernels.first + kernels.count;
             kernel++) {
            if (task.shape.banded() && BAND_COLUMNS % kernel->columns) continue;
            /* Large tiles would leave most of the GPU idle on few pairs. */
            const int64_t blocks = int64_t{tile_count(parts, *kernel)} * task.shape.taps *
                                   divide_up(task.positions, FEWEST_STEPS * kernel->step_pairs);
            const int processors = queue_of(device).processors;
            const int64_t cost = int64_t{tile_count(parts, *kernel)} * kernel->line_cycles *
                                 processors / LACE_MAX(LACE_MIN(blocks, processors), 1);
            if (cost >= least) continue;
            least = cost;
            best = kernel;
        }
    };
    if (queue_of(device).hopper && device->dtype != LACE_F32) consider(wgmma_outer_kernels(device));
    consider(mma_outer_kernels(device));
    return *best;
}

/* Enough parts to fill the GPU once, if there are pairs for them. */
int32_t count_parts(const lace_device *device, const outer_product &task,
                    const outer_kernel &kernel, int32_t tiles) {
    int blocks = kernel.blocks;
    while (blocks > 1 && shared_share(device, blocks) < kernel.shared_bytes) blocks--;
    const int32_t taps = task.shape.taps;
    const int32_t at_once = LACE_MAX(blocks * queue_of(device).processors / tiles, 1);
    const int32_t tap_steps = divide_up(task.positions, kernel.step_pairs);
    if (!task.lists.pairs)
        return taps * LACE_MAX(LACE_MIN(at_once / taps, divide_up(tap_steps, FEWEST_STEPS)), 1);

    /* With few parts to a tap they cannot be even, so long work takes several waves. */
    constexpr int EVEN_PARTS = 4;
    constexpr int WAVE_STEPS = 64;
    const int64_t steps = int64_t{tap_steps} * taps / LISTED_SHARE;
    const int64_t waves =
        LACE_MIN(divide_up(EVEN_PARTS * taps, at_once), LACE_MAX(steps / at_once / WAVE_STEPS, 1));
    return static_cast<int32_t>(LACE_MAX(LACE_MIN(waves * at_once, steps / FEWEST_STEPS), taps));
}

} // namespace

lace_status run_outer_product(lace_device *device, const outer_product &task, weight_parts *parts) {
    parts->rows = task.shape.pieces * task.shape.piece_values;
    parts->columns = row_pieces(device, task.shape.columns) * task.shape.piece_values;
    const outer_kernel &kernel = choose(device, task, *parts);
    const int32_t tiles = tile_count(*parts, kernel);
    parts->parts = count_parts(device, task, kernel, tiles);
    LACE_TAKE(&device->memory, parts->values, int64_t{parts->parts} * parts->rows * parts->columns);
    LACE_TAKE(&device->memory, parts->first_part, task.shape.taps + 1);
    const launch_shape shape = {static_cast<unsigned>(parts->parts * tiles), BLOCK,
                                kernel.shared_bytes};
    return launch(device, kernel.function, shape, task, *parts);
}

} // namespace lace_cuda
