/* What the two halves of an implicit GEMM's block share: the order of its tiles, and the stages of
 * shared memory that producer warps fill and consumer warps empty. */
#ifndef LACE_BACKEND_CUDA_CONV_GEMM_PIPELINE_CUH
#define LACE_BACKEND_CUDA_CONV_GEMM_PIPELINE_CUH

#include "backend/cuda/conv/conv_math.cuh"
#include "backend/cuda/conv/gemm/gemm.cuh"

namespace lace_cuda {

/* One tile of the output. With no taps, the block's work is over. */
struct gemm_job {
    tile_work work;
    int32_t column_tile;
};

/* Gives a warp its block's jobs in turn. Jobs go to the blocks forward and backward in alternate
 * rounds. Each lane fetches one of the next 32, so that hardly any load is waited for. */
class tile_scheduler {
  public:
    __device__ gemm_job next(const gemm_plan &plan) {
        const int lane = round % WARP;
        if (lane == 0) held = job_of(plan, round + lane_index());
        round++;
        return {{__shfl_sync(ALL_LANES, held.work.tile, lane),
                 __shfl_sync(ALL_LANES, held.work.taps, lane),
                 __shfl_sync(ALL_LANES, held.work.bundles, lane),
                 __shfl_sync(ALL_LANES, held.work.first_line, lane)},
                __shfl_sync(ALL_LANES, held.column_tile, lane)};
    }

  private:
    __device__ static gemm_job job_of(const gemm_plan &plan, uint32_t round) {
        const uint32_t seat = round % 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
        const uint32_t index = round * gridDim.x + seat;
        if (index >= static_cast<uint32_t>(plan.jobs)) return {};
        const int32_t place = plan.column_tiles == 1 ? index : index / plan.column_tiles;
        return {plan.schedule ? plan.schedule[place] : tile_work{place, plan.bundle_taps, 1},
                static_cast<int32_t>(index - place * plan.column_tiles)};
    }

    gemm_job held = {};
    uint32_t round = 0;
};

/* A thread's place in the ring of stages. Shared memory holds
 *
 *   stages:    rows [ROWS][8 vectors], swizzled    weights [PLANES][8 vectors][COLUMNS]
 *   barriers:  [MOST_STAGES][filled, emptied]
 *   entries:   of the neighbour table, which the producers keep to themselves */
template <typename Tile>
struct pipeline {
    static constexpr uint32_t STAGE_BYTES =
        (TILE_ROWS + Tile::PLANES * Tile::COLUMNS) * K_TILE_BYTES;
    static constexpr uint32_t BARRIER_BYTES = sizeof(uint64_t);

    uint32_t base, barriers;
    int32_t stages;
    int32_t stage = 0;
    uint32_t parity = 0;

    __device__ explicit pipeline(int32_t stages)
        : base(opaque(shared_address(shared_memory()))), barriers(base + stages * STAGE_BYTES),
          stages(stages) {}

    __device__ uint32_t tile() const { return base + stage * STAGE_BYTES; }
    __device__ uint32_t filled() const { return barriers + 2 * stage * BARRIER_BYTES; }
    __device__ uint32_t emptied() const { return filled() + BARRIER_BYTES; }
    __device__ uint32_t bytes() const { return stages * STAGE_BYTES + PIPELINE_BARRIER_BYTES; }

    /* By no more than there are stages. */
    __device__ void advance(int32_t steps = 1) {
        stage += steps;
        if (stage < stages) return;
        stage -= stages;
        parity ^= 1;
    }
};

} // namespace lace_cuda

#endif
