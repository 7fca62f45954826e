/* The weight gradient's kernel. A block sums one tile of one slice.
 *
 * In shared memory a pair's record is its ROWS values of x and then its COLUMNS values of dz. The
 * first line of every record forms one panel, the second the next, and so on:
 *
 *               panel 0     panel 1      panel 2     panel 3
 *     pair 0    x 0..63     x 64..127    dz 0..63    dz 64..127     in 16 bits, 128 by 128
 *     pair 1    ...
 *
 * A Tile has the sizes of an wgrad_shape and a warp's share of the sums: FRAGMENTS of 16 rows by
 * WARP_COLUMNS, from `first_row` and `first_column`, over the `split`-th of SPLITS shares of each
 * step's pairs. `start` and `finish` add a stage to the sums; the next loads are issued between. */
#ifndef LACE_BACKEND_CUDA_CONV_WGRAD_WGRAD_KERNEL_CUH
#define LACE_BACKEND_CUDA_CONV_WGRAD_WGRAD_KERNEL_CUH

#include "backend/cuda/conv/conv_math.cuh"
#include "backend/cuda/conv/wgrad/wgrad.cuh"

namespace lace_cuda {

constexpr int WGRAD_WARPS = BLOCK / WARP;

template <typename T, int TILE_ROWS, int TILE_COLUMNS>
struct wgrad_shape {
    using stored = T;
    static constexpr int ROWS = TILE_ROWS;
    static constexpr int COLUMNS = TILE_COLUMNS;
    static constexpr int X_VECTORS = ROWS / VECTOR_VALUES<T>;
    static constexpr int PANELS = divide_up((ROWS + COLUMNS) * sizeof(T), K_TILE_BYTES);
    static constexpr bool SMALL = ROWS <= 64;
    static constexpr int PAIRS = SMALL ? 128 / PANELS : 64; /* in a step */
    static constexpr int BLOCKS = SMALL ? 3 : COLUMNS <= 128 ? 2 : 1;
    static constexpr int STAGES = BLOCKS == 2 ? 3 : 4;
    static constexpr uint32_t PANEL_BYTES = PAIRS * K_TILE_BYTES;
    static constexpr uint32_t STAGE_BYTES = PANELS * PANEL_BYTES;

    /* Where a vector of a pair's record lies in a stage. */
    __device__ static uint32_t place(uint32_t pair, uint32_t vector) {
        return vector / K_TILE_VECTORS * PANEL_BYTES + swizzled(pair, vector % K_TILE_VECTORS);
    }
};

/* A block's share of the pairs: steps `slice`, `slice + slices` and so on of one tap. */
struct wgrad_share {
    int32_t tap, slice, slices;
};

/* Without lists all taps are alike. */
__device__ inline wgrad_share share_evenly(const wgrad_task &task, const weight_slices &out,
                                           int32_t slice) {
    const int32_t slices = out.slices / task.shape.taps;
    if (blockIdx.x == 0)
        for (int32_t tap = threadIdx.x; tap <= task.shape.taps; tap += BLOCK)
            out.first_slice[tap] = tap * slices;
    return {slice / slices, slice % slices, slices};
}

/* The lists' lengths are known only here. Each warp finds the fewest steps a slice can be held to,
 * which gives each tap its slices. Parts that are left over get a share of none. */
__device__ inline wgrad_share share_by_length(const wgrad_task &task, const weight_slices &out,
                                              int32_t slice, int step_pairs) {
    const int32_t taps = task.shape.taps;
    const auto slices_of = [&](int32_t tap, int32_t steps) {
        return tap < taps
                   ? divide_up(divide_up(task.lists.counts[list_of(task, tap)], step_pairs), steps)
                   : 0;
    };
    const auto all_slices = [&](int32_t steps) {
        int32_t needed = 0;
#pragma unroll 1
        for (int32_t tap = lane_index(); tap < taps; tap += WARP) needed += slices_of(tap, steps);
        return __reduce_add_sync(ALL_LANES, needed);
    };
    /* Each tap leaves less than one slice idle. */
    const int32_t total = LACE_MAX(all_slices(1), 1);
    int32_t steps = divide_up(total, LACE_MAX(out.slices - taps, 1));
    for (int32_t too_few = (total - 1) / out.slices; steps - too_few > 1;) {
        const int32_t middle = too_few + (steps - too_few) / 2;
        if (all_slices(middle) <= out.slices)
            steps = middle;
        else
            too_few = middle;
    }
    wgrad_share share = {};
    for (int32_t first = 0, dealt = 0; first <= taps; first += WARP) {
        const int32_t tap = first + lane_index();
        const int32_t slices = slices_of(tap, steps);
        const int32_t start = dealt + warp_running_sum(slices) - slices;
        if (grid_thread() < WARP && tap <= taps) out.first_slice[tap] = start;
        const uint32_t owner = __ballot_sync(ALL_LANES, start <= slice && slice < start + slices);
        if (owner) {
            const int lane = __ffs(owner) - 1;
            share = {first + lane, slice - __shfl_sync(ALL_LANES, start, lane),
                     __shfl_sync(ALL_LANES, slices, lane)};
        }
        dealt = __shfl_sync(ALL_LANES, start + slices, WARP - 1);
    }
    return share;
}

template <typename Tile>
class wgrad_block {
    static constexpr int AHEAD = Tile::STAGES - 1;
    static constexpr int VALUES = VECTOR_VALUES<typename Tile::stored>;
    static constexpr int PASS_PAIRS = BLOCK / K_TILE_VECTORS;
    static constexpr int COUNT = Tile::WARP_COLUMNS / MMA_COLUMNS * MMA_SUMS;

  public:
    static constexpr size_t SHARED_BYTES =
        Tile::STAGES * (Tile::STAGE_BYTES + Tile::PAIRS * sizeof(row_pair));

    __device__ wgrad_block(const wgrad_task &task, wgrad_share share, int32_t first_row,
                           int32_t first_column)
        : task(task), share(share), first_row(first_row), first_column(first_column),
          warp(warp_index()), list(task.lists.pairs ? list_of(task, share.tap) : share.tap),
          count(task.lists.pairs ? task.lists.counts[list] : task.positions),
          steps(divide_up(LACE_MAX(divide_up(count, Tile::PAIRS) - share.slice, 0), share.slices)),
          x_vector(task.shape.first_vector(first_column) + first_row / VALUES) {}

    /* A step's pairs are fetched AHEAD steps before its rows, and those AHEAD before their use. */
    __device__ void sum() {
#pragma unroll 1
        for (int32_t step = -2 * AHEAD; step < 0; step++) {
            await_step();
            load_ahead(step);
        }
#pragma unroll 1
        for (int32_t step = 0; step < steps; step++) {
            await_step();
            const uint32_t stage = step % Tile::STAGES * Tile::STAGE_BYTES;
            Tile::start(sums, stage, warp);
            load_ahead(step);
            Tile::finish(sums, stage, warp);
        }
    }

    /* `to` is the slice's [rows, columns]. */
    __device__ void store(float *to, int32_t rows, int32_t columns) {
        const auto put = [&](int row, int column, float2 values) {
            if (first_row + row < rows && first_column + column < columns)
                *reinterpret_cast<float2 *>(to + int64_t{first_row + row} * columns + first_column +
                                            column) = values;
        };
        if constexpr (Tile::SPLITS == 1) return for_sums(put);
        constexpr int ACROSS = Tile::COLUMNS / 2;
        constexpr int PITCH = ACROSS + QUAD; /* spreads a warp's rows over the banks */
        auto *splits = reinterpret_cast<float2(*)[Tile::ROWS][PITCH]>(shared_memory());
        __syncthreads();
        for_sums([&](int row, int column, float2 values) {
            splits[Tile::split(warp)][row][column / 2] = values;
        });
        __syncthreads();
        for (int i = threadIdx.x; i < Tile::ROWS * ACROSS; i += BLOCK) {
            float2 total = {};
            for (int split = 0; split < Tile::SPLITS; split++) {
                total.x += splits[split][i / ACROSS][i % ACROSS].x;
                total.y += splits[split][i / ACROSS][i % ACROSS].y;
            }
            put(i / ACROSS, i % ACROSS * 2, total);
        }
    }

  private:
    /* Calls `visit` with the place in the tile of each two sums that this lane holds. */
    template <typename Visit>
    __device__ void for_sums(Visit visit) const {
        const int row = Tile::first_row(warp) + lane_index() / QUAD;
        const int column = Tile::first_column(warp) + lane_index() % QUAD * 2;
#pragma unroll
        for (int f = 0; f < Tile::FRAGMENTS; f++)
#pragma unroll
            for (int i = 0; i < COUNT; i += 2)
                visit(row + f * MMA_ROWS + i / 2 % 2 * (MMA_ROWS / 2),
                      column + i / MMA_SUMS * MMA_COLUMNS, float2{sums[f][i], sums[f][i + 1]});
    }

    __device__ static row_pair *pairs_of(uint32_t step) {
        return reinterpret_cast<row_pair *>(shared_memory() + Tile::STAGES * Tile::STAGE_BYTES) +
               step % Tile::STAGES * Tile::PAIRS;
    }

    __device__ static void await_step() {
        await_copies<AHEAD - 1>();
        Tile::publish();
        __syncthreads();
    }

    __device__ void load_ahead(int32_t step) {
        if (step + AHEAD >= 0 && step + AHEAD < steps) {
            if (task.from.background >= 0)
                gather<true>(step + AHEAD);
            else
                gather<false>(step + AHEAD);
        }
        if (step + 2 * AHEAD < steps && threadIdx.x < Tile::PAIRS) fetch_pair(step + 2 * AHEAD);
        commit_copies();
    }

    __device__ void fetch_pair(int32_t step) const {
        row_pair *pair = pairs_of(step) + threadIdx.x;
        const int32_t position = (share.slice + step * share.slices) * Tile::PAIRS + threadIdx.x;
        const tap_table &table = task.from.table;
        if (position >= count) {
            *pair = {LACE_TAP_OUTSIDE, LACE_TAP_OUTSIDE};
        } else if (task.lists.pairs) {
            copy_value(pair, task.lists.pairs + list * task.lists.capacity + position);
        } else {
            pair->coarse = position;
            if (task.from.kind == table_kind::TABLE)
                copy_value(&pair->fine, table.entries + share.tap * table.pitch + position);
            else
                pair->fine = task.from.computed_read(share.tap, position);
        }
    }

    /* Eight threads share a line, each with one vector. */
    template <bool GROUND>
    __device__ void gather(uint32_t step) const {
        const uint32_t stage =
            shared_address(shared_memory()) + step % Tile::STAGES * Tile::STAGE_BYTES;
        const uint32_t line = threadIdx.x / K_TILE_VECTORS;
        const uint32_t within = threadIdx.x % K_TILE_VECTORS;
        const bool x_is_coarse = task.transposed != (list != share.tap);
        row_pair pairs[Tile::PAIRS / PASS_PAIRS];
#pragma unroll
        for (int pass = 0; pass < Tile::PAIRS / PASS_PAIRS; pass++) {
            pairs[pass] = pairs_of(step)[pass * PASS_PAIRS + line];
            if (GROUND && pairs[pass].fine == LACE_TAP_ABSENT)
                pairs[pass].fine = task.from.background;
        }
#pragma unroll
        for (int panel = 0; panel < Tile::PANELS; panel++) {
            const int32_t vector = panel * K_TILE_VECTORS + within;
            const bool of_x = Tile::X_VECTORS % K_TILE_VECTORS
                                  ? vector < Tile::X_VECTORS
                                  : panel < Tile::X_VECTORS / K_TILE_VECTORS;
            const padded_rows matrix = of_x ? task.x : task.dz;
            const int32_t offset =
                (vector + (of_x ? x_vector : first_column / VALUES - Tile::X_VECTORS)) *
                VECTOR_BYTES;
            /* What lies beyond a row goes into no sum that is stored, so it is not even zeroed. */
            if (offset >= matrix.pitch) continue;
#pragma unroll
            for (int pass = 0; pass < Tile::PAIRS / PASS_PAIRS; pass++)
                copy_vector<GROUND>(
                    stage + Tile::place(line, vector) + pass * PASS_PAIRS * K_TILE_BYTES,
                    row_address(matrix.data + offset,
                                of_x == x_is_coarse ? pairs[pass].coarse : pairs[pass].fine,
                                matrix.pitch),
                    pairs[pass].fine >= 0);
        }
    }

    const wgrad_task &task;
    const wgrad_share share;
    const int32_t first_row, first_column;
    const int warp;
    const int32_t list, count, steps, x_vector;
    float sums[Tile::FRAGMENTS][COUNT] = {};
};

template <typename Tile>
__global__ void __launch_bounds__(BLOCK, Tile::BLOCKS)
    wgrad_function(const __grid_constant__ wgrad_task task,
                   const __grid_constant__ weight_slices out) {
    if constexpr (Tile::COMPILED) {
        const uint32_t across = divide_up(out.columns, Tile::COLUMNS);
        const uint32_t tiles = across * divide_up(out.rows, Tile::ROWS);
        const int32_t slice = blockIdx.x / tiles;
        const uint32_t tile = blockIdx.x % tiles;
        if (task.overlaps)
            let_next_kernel_start();
        else
            await_previous_kernel();
        const wgrad_share share = task.lists.pairs ? share_by_length(task, out, slice, Tile::PAIRS)
                                                   : share_evenly(task, out, slice);
        if (share.slices) {
            wgrad_block<Tile> block(task, share, tile / across * Tile::ROWS,
                                    tile % across * Tile::COLUMNS);
            block.sum();
            block.store(out.values + int64_t{slice} * out.rows * out.columns, out.rows,
                        out.columns);
        }
        /* So that whatever waits for this kernel has waited for that one too. */
        if (task.overlaps && blockIdx.x == gridDim.x - 1) await_previous_kernel();
    } else {
        __trap();
    }
}

template <typename... Tiles>
wgrad_kernels wgrad_kernels_of() {
    static const wgrad_kernel kernels[] = {
        {wgrad_function<Tiles>, Tiles::ROWS, Tiles::COLUMNS, Tiles::PAIRS, Tiles::BLOCKS,
         step_cycles(Tiles::ROWS, Tiles::COLUMNS, Tiles::SUMS_PER_CYCLE),
         wgrad_block<Tiles>::SHARED_BYTES}...};
    return {kernels, sizeof...(Tiles)};
}

} // namespace lace_cuda

#endif
