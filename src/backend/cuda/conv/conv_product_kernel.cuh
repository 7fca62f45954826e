/* The product's kernel, and the half of its block that multiplies.
 *
 * A Tile says how that is done. It has a storage type, ROWS, COLUMNS and BLOCKS as in
 * product_kernel, a warp's share (FRAGMENTS of 16 rows by WARP_COLUMNS, from `first_row` and
 * `first_column`), and `multiply`, which adds one stage to a warp's sums. */
#ifndef LACE_BACKEND_CUDA_CONV_CONV_PRODUCT_KERNEL_CUH
#define LACE_BACKEND_CUDA_CONV_CONV_PRODUCT_KERNEL_CUH

#include "backend/cuda/conv/conv_product_gather.cuh"

namespace lace_cuda {

struct tile_defaults {
    static constexpr int PLANES = 1; /* the parts that each weight comes in */

    /* Lets a tile move registers from the warps that gather to those that multiply. */
    __device__ static void set_registers(bool) {}
};

/* A warp that sums its share of each tile, and stores it. Each lane holds whole pieces of the
 * output: see packed_column. */
template <typename Tile>
class multiplier {
    using T = typename Tile::stored;
    using piece = piece_of<T>;
    static constexpr int VALUES = piece::width;
    static constexpr int COUNT = Tile::WARP_COLUMNS / MMA_COLUMNS * MMA_SUMS;
    static constexpr int LANE_ROWS = 2 * Tile::FRAGMENTS;
    static constexpr int LANE_PIECES = Tile::WARP_COLUMNS / (QUAD * VALUES);

  public:
    __device__ multiplier(const product &task, const product_plan &plan,
                          const stage_ring<Tile> &ring, int warp)
        : task(task), plan(plan), ring(ring), warp(warp) {}

    /* The next job and its rows are asked for early, so that no load is waited for. */
    __device__ void run() {
        const bool usual = task.y.channels % VALUES == 0 && task.activation <= LACE_VERY_LEAKY_RELU;
        product_job job = product_job::of_round(plan, 0);
        output_rows rows = rows_of(job);
        for (int32_t round = 1; job.work.bundles; round++) {
            const product_job next = product_job::of_round(plan, round);
            const int32_t column = job.column_tile * Tile::COLUMNS + Tile::first_column(warp) +
                                   lane_index() % QUAD * VALUES;
            start_from_bias(column);
            if (usual && task.residual) add_residual(rows, column);
            multiply(job.tap_count(plan, task.weights.taps) * task.weights.pieces);
            const output_rows next_rows = rows_of(next);
            if (usual)
                store_pieces(rows, column);
            else
                store_values(rows, column);
            job = next;
            rows = next_rows;
        }
    }

  private:
    struct output_rows {
        int32_t at[LANE_ROWS];
    };

    __device__ output_rows rows_of(const product_job &job) const {
        output_rows rows;
#pragma unroll
        for (int r = 0; r < LANE_ROWS; r++) {
            const int32_t position = job.work.tile * Tile::ROWS + Tile::first_row(warp, r / 2) +
                                     r % 2 * (MMA_ROWS / 2) + lane_index() / QUAD;
            rows.at[r] = task.order.rows ? task.order.rows[position] : position;
        }
        return rows;
    }

    /* Value v of this lane's piece p of its row r. */
    __device__ float &sum(int r, int p, int v) {
        return sums[r / 2][(p * VALUES + v) / 2 * MMA_SUMS + r % 2 * 2 + v % 2];
    }

    __device__ static int32_t column_of(int32_t first, int p) { return first + p * QUAD * VALUES; }

    /* Calls `visit` with each of this lane's rows and pieces. */
    template <typename Visit>
    __device__ static void for_pieces(Visit visit) {
#pragma unroll
        for (int r = 0; r < LANE_ROWS; r++)
#pragma unroll
            for (int p = 0; p < LANE_PIECES; p++) visit(r, p);
    }

    __device__ void start_from_bias(int32_t first) {
        using four = piece_of<float>;
#pragma unroll
        for (int i = 0; i < LANE_PIECES * VALUES; i += four::width) {
            const int32_t column = column_of(first, i / VALUES) + i % VALUES;
            const four bias = task.bias && column < task.weights.padded_columns
                                  ? four::load(task.bias + column, 0)
                                  : four::filled(0.0F);
#pragma unroll
            for (int v = 0; v < four::width * LANE_ROWS; v++)
                sum(v / four::width, i / VALUES, i % VALUES + v % four::width) =
                    bias[v % four::width];
        }
    }

    /* Sums outside y are never stored, so they may add anything: no branch comes between loads. */
    __device__ void add_residual(const output_rows &rows, int32_t first) {
        const int32_t channels = task.y.channels;
        const auto *residual = static_cast<const T *>(task.residual);
        for_pieces([&](int r, int p) {
            const int32_t column = column_of(first, p);
            const bool inside = rows.at[r] < task.y.rows && column < channels;
            const void *from = residual + int64_t{rows.at[r]} * channels + column;
            const piece values = piece::load(inside ? from : task.weights.data, 0);
#pragma unroll
            for (int v = 0; v < VALUES; v++) sum(r, p, v) += values[v];
        });
    }

    __device__ void multiply(int32_t pieces) {
#pragma unroll 1
        for (; pieces > 0; pieces -= LINE_PIECES) {
            barrier_await(ring.filled(), ring.parity);
            Tile::multiply(sums, ring.tile(), warp);
            /* Every lane arrives, which costs nothing and lets racecheck follow the ring. */
            barrier_arrive(ring.emptied());
            ring.advance();
        }
    }

    __device__ piece piece_at(int r, int p) {
        piece values;
#pragma unroll
        for (int v = 0; v < VALUES; v++) values[v] = sum(r, p, v);
        return values;
    }

    __device__ void store_pieces(const output_rows &rows, int32_t first) {
        if (task.activation != LACE_IDENTITY) {
            const float leak = lace_activation_leak(task.activation);
#pragma unroll
            for (int i = 0; i < Tile::FRAGMENTS * COUNT; i++) {
                float &value = sums[i / COUNT][i % COUNT];
                if (!(value > 0.0F)) value *= leak;
            }
        }
        const int32_t channels = task.y.channels;
        for_pieces([&](int r, int p) {
            T *row = static_cast<T *>(task.y.data) + int64_t{rows.at[r]} * channels + first;
            if (rows.at[r] < task.y.rows && column_of(first, p) < channels)
                piece_at(r, p).store(row, p * QUAD);
        });
    }

    /* For ragged rows and curved activations. The sums go through local memory so that this can be
     * a loop: unrolled, it would be most of the kernel. */
    __device__ void store_values(const output_rows &rows, int32_t first) {
        piece spilled[LANE_ROWS][LANE_PIECES];
        const output_rows spilled_rows = rows;
        for_pieces([&](int r, int p) { spilled[r][p] = piece_at(r, p); });
#pragma unroll 1
        for (int i = 0; i < LANE_ROWS * LANE_PIECES; i++) {
            const int32_t row = spilled_rows.at[i / LANE_PIECES];
            const int32_t column = column_of(first, i % LANE_PIECES);
            if (row < task.y.rows && column < task.y.channels)
                finish_piece<T>(task, spilled[i / LANE_PIECES][i % LANE_PIECES], row, column);
        }
    }

    const product &task;
    const product_plan &plan;
    stage_ring<Tile> ring;
    const int warp;
    float sums[Tile::FRAGMENTS][COUNT];
};

template <typename Tile>
__global__ void __launch_bounds__(PRODUCT_THREADS, Tile::BLOCKS)
    product_function(const __grid_constant__ product task,
                     const __grid_constant__ product_plan plan) {
    if constexpr (Tile::COMPILED) {
        const stage_ring<Tile> ring = {shared_address(shared_memory()), plan.stages};
        if (threadIdx.x < MOST_STAGES) {
            auto own = ring;
            own.stage = threadIdx.x;
            barrier_init(own.filled(), GATHERING_WARPS * WARP);
            barrier_init(own.emptied(), MULTIPLYING_WARPS * WARP);
        }
        __syncthreads();
        await_previous_kernel();
        const int warp = warp_index();
        if (warp < MULTIPLYING_WARPS) {
            Tile::set_registers(true);
            multiplier<Tile>(task, plan, ring, warp).run();
        } else {
            Tile::set_registers(false);
            gatherer<Tile>(task, plan, ring, warp - MULTIPLYING_WARPS).run();
        }
    } else {
        __trap();
    }
}

template <typename Tile>
product_kernel product_kernel_of() {
    using ring = stage_ring<Tile>;
    using buffers = typename gatherer<Tile>::entry_buffers;
    return {product_function<Tile>,
            Tile::ROWS,
            Tile::COLUMNS,
            Tile::BLOCKS,
            step_cycles(Tile::ROWS, Tile::COLUMNS, Tile::SUMS_PER_CYCLE),
            ring::STAGE_BYTES,
            ring::ALL_BARRIER_BYTES + GATHERING_WARPS * sizeof(buffers)};
}

template <typename... Tiles>
product_kernels product_kernels_of() {
    static const product_kernel kernels[] = {product_kernel_of<Tiles>()...};
    return {kernels, sizeof...(Tiles)};
}

} // namespace lace_cuda

#endif
