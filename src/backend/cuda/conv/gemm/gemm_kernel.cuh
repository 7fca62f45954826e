/* The implicit GEMM's kernel, and its consumer warps.
 *
 * A Tile says how they multiply. It has a storage type, COLUMNS, BLOCKS and SHARERS as in
 * gemm_kernel, a warp's share (FRAGMENTS of 16 rows by WARP_COLUMNS, from `first_row` and
 * `first_column`), and `multiply`, which adds one stage to a warp's sums. */
#ifndef LACE_BACKEND_CUDA_CONV_GEMM_GEMM_KERNEL_CUH
#define LACE_BACKEND_CUDA_CONV_GEMM_GEMM_KERNEL_CUH

#include "backend/cuda/conv/gemm/moments.cuh"
#include "backend/cuda/conv/gemm/producer.cuh"

namespace lace_cuda {

struct tile_defaults {
    static constexpr int PLANES = 1; /* the parts that each weight comes in */
    static constexpr int SHARERS = 1;
    /* `multiply` returns when the stage before is done with, and `drain` when the last is. */
    static constexpr bool OVERLAPS = false;

    /* Lets a tile move registers from the producers to the consumers. */
    __device__ static void set_registers(bool) {}
    __device__ static void publish() {}
};

template <typename Tile>
class consumer {
  public:
    __device__ consumer(const gemm_task &task, const gemm_plan &plan, const pipeline<Tile> &ring,
                        int warp)
        : task(task), plan(plan), ring(ring), warp(warp) {}

    /* The next job's rows are asked for early, so that no load is waited for. */
    __device__ void run() {
        gemm_job job = scheduler.next(plan);
        find_rows(job, tile.rows);
        if constexpr (MEASURES)
            if (plan.moments) lane_moments<Tile>(task, plan, warp).clear(task, warp);
        while (job.work.taps) {
            tile.first_column = job.column_tile * Tile::COLUMNS + Tile::first_column(warp) +
                                lane_index() % QUAD * tile.VALUES;
            const int32_t steps = divide_up(job.work.taps * task.weights.vectors, K_TILE_VECTORS);
            job = scheduler.next(plan);
            int32_t next_rows[tile.ROWS];
            find_rows(job, next_rows);
            tile.start(task);
            multiply(steps);
            tile.finish(task);
            if constexpr (MEASURES)
                if (plan.moments) lane_moments<Tile>(task, plan, warp).add(task, tile);
#pragma unroll
            for (int r = 0; r < tile.ROWS; r++) tile.rows[r] = next_rows[r];
        }
    }

  private:
    static constexpr bool MEASURES = sizeof(typename Tile::stored) == 2;

    __device__ void find_rows(const gemm_job &job, int32_t *rows) const {
#pragma unroll
        for (int r = 0; r < tile.ROWS; r++) {
            const int32_t position = job.work.tile * TILE_ROWS + Tile::first_row(warp, r / 2) +
                                     r % 2 * (MMA_ROWS / 2) + lane_index() / QUAD;
            rows[r] = task.order.rows ? task.order.rows[position] : position;
        }
    }

    /* Every lane arrives, which lets racecheck follow the pipeline. */
    __device__ void multiply(int32_t steps) {
        uint32_t in_use = 0; /* the `emptied` barrier of a stage that is still being read */
#pragma unroll 1
        do {
            barrier_await(ring.filled(), ring.parity);
            Tile::publish();
            Tile::multiply(tile.sums, ring.tile(), warp);
            if (!Tile::OVERLAPS) in_use = ring.emptied();
            if (!Tile::OVERLAPS || in_use) barrier_arrive(in_use);
            in_use = ring.emptied();
            ring.advance();
        } while (--steps > 0);
        if constexpr (Tile::OVERLAPS) {
            Tile::drain(tile.sums);
            barrier_arrive(in_use);
        }
    }

    const gemm_task &task;
    const gemm_plan &plan;
    pipeline<Tile> ring;
    const int warp;
    tile_scheduler scheduler;
    epilogue_of<Tile> tile;
};

template <typename Tile>
__global__ void __launch_bounds__(GEMM_THREADS, Tile::BLOCKS)
    gemm_function(const __grid_constant__ gemm_task task, const __grid_constant__ gemm_plan plan) {
    if constexpr (Tile::COMPILED) {
        const pipeline<Tile> ring(plan.stages);
        if (threadIdx.x < MOST_STAGES) {
            auto own = ring;
            own.stage = threadIdx.x;
            barrier_init(own.filled(), Tile::SHARERS * WARP);
            barrier_init(own.emptied(), CONSUMER_WARPS * WARP);
        }
        __syncthreads();
        await_previous_kernel();
        const int warp = warp_index();
        if (warp < CONSUMER_WARPS) {
            Tile::set_registers(true);
            consumer<Tile>(task, plan, ring, warp).run();
        } else {
            Tile::set_registers(false);
            producer<Tile>(task, plan, ring, warp - CONSUMER_WARPS).run();
        }
    } else {
        __trap();
    }
}

template <typename... Tiles>
gemm_kernels gemm_kernels_of() {
    static const gemm_kernel kernels[] = {
        {gemm_function<Tiles>, Tiles::COLUMNS, Tiles::BLOCKS, Tiles::SHARERS,
         Tiles::FRAGMENTS * MMA_ROWS, step_cycles(TILE_ROWS, Tiles::COLUMNS, Tiles::SUMS_PER_CYCLE),
         pipeline<Tiles>::STAGE_BYTES}...};
    return {kernels, sizeof...(Tiles)};
}

} // namespace lace_cuda

#endif
