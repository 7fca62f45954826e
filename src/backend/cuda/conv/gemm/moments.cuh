/* A batch norm's sums, taken from the tiles of 16-bit values that a consumer warp has just stored.
 *
 * Eight lanes hold different rows of the same eight columns. Three times they swap half of what
 * they have, and add, which leaves lane l with column l / 4 of each run. There are no registers to
 * keep its sums in, so they are added up in memory. No other thread adds to them, and so the order
 * is fixed. */
#ifndef LACE_BACKEND_CUDA_CONV_GEMM_MOMENTS_CUH
#define LACE_BACKEND_CUDA_CONV_GEMM_MOMENTS_CUH

#include "backend/cuda/conv/gemm/epilogue.cuh"

namespace lace_cuda {

template <typename Tile>
struct lane_moments {
    using lane = lane_tile<Tile>;
    using T = typename lane::T;
    static constexpr int VALUES = lane::VALUES;
    static_assert(VALUES * QUAD == WARP);

    float2 *sums; /* of the lane's first column */

    __device__ lane_moments(const gemm_task &task, const gemm_plan &plan, int warp)
        : sums(plan.moments + lane_index() / QUAD +
               (blockIdx.x * TILE_ROWS + Tile::first_row(warp, 0)) / (Tile::FRAGMENTS * MMA_ROWS) *
                   task.y.channels) {}

    __device__ void clear(const gemm_task &task, int warp) const {
#pragma unroll 1
        for (int32_t column = lane_index() % QUAD * VALUES; column < task.y.channels;
             column += WARP)
            if (static_cast<uint32_t>(column % Tile::COLUMNS - Tile::first_column(warp)) <
                Tile::WARP_COLUMNS)
                sums[column] = {};
    }

    __device__ void add(const gemm_task &task, lane &tile) const {
#pragma unroll
        for (int run = 0; run < lane::RUNS; run++) {
            float2 parts[VALUES];
#pragma unroll
            for (int v = 0; v < VALUES; v += 2) sum_rows(task, tile, run, v, parts + v);
#pragma unroll
            for (int half = VALUES / 2; half > 0; half /= 2) {
                const bool upper = lane_index() & half * QUAD;
#pragma unroll
                for (int v = 0; v < half; v++) {
                    const float2 kept = upper ? parts[v + half] : parts[v];
                    const float2 sent = upper ? parts[v] : parts[v + half];
                    parts[v] = {kept.x + __shfl_xor_sync(ALL_LANES, sent.x, half * QUAD),
                                kept.y + __shfl_xor_sync(ALL_LANES, sent.y, half * QUAD)};
                }
            }
            add_if(tile.column(run) < task.y.channels, sums + tile.column(run), parts[0]);
        }
    }

    /* Of two neighbouring columns, rounded as they were stored. */
    __device__ static void sum_rows(const gemm_task &task, lane &tile, int run, int v, float2 *to) {
#pragma unroll
        for (int r = 0; r < lane::ROWS; r++) {
            const float pair[] = {tile.sum(r, run, v), tile.sum(r, run, v + 1)};
            const uint32_t word = tile.rows[r] < task.y.rows ? word_of<T, false>(pair) : 0;
            T stored[2];
            memcpy(stored, &word, sizeof word);
            for (int k = 0; k < 2; k++) {
                const auto value = static_cast<float>(stored[k]);
                to[k] = r ? float2{to[k].x + value, fmaf(value, value, to[k].y)}
                          : float2{value, value * value};
            }
        }
    }
};

} // namespace lace_cuda

#endif
