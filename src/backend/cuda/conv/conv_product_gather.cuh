/* The half of a product's block that fills shared memory. docs/cuda-convolution.md has the whole
 * picture. */
#ifndef LACE_BACKEND_CUDA_CONV_CONV_PRODUCT_GATHER_CUH
#define LACE_BACKEND_CUDA_CONV_CONV_PRODUCT_GATHER_CUH

#include "backend/cuda/conv/conv_math.cuh"
#include "backend/cuda/conv/conv_product.cuh"

namespace lace_cuda {

/* One tile of the output. With no bundles, the block's work is over. */
struct product_job {
    tile_work work;
    int32_t column_tile;

    /* Jobs are dealt to the blocks forward and backward in turn. */
    __device__ static product_job of_round(const product_plan &plan, int32_t round) {
        const uint32_t seat = round % 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
        const uint32_t index = round * gridDim.x + seat;
        if (index >= static_cast<uint32_t>(plan.jobs)) return {};
        const int32_t place = plan.column_tiles == 1 ? index : index / plan.column_tiles;
        return {plan.schedule ? plan.schedule[place] : tile_work{place, 1},
                static_cast<int32_t>(index - place * plan.column_tiles)};
    }

    /* Only the last bundle of a filter can be short. */
    __device__ int32_t tap_count(const product_plan &plan, int32_t taps) const {
        if (!work.bundles) return 0;
        const int32_t end = (MASK_TAPS - __clz(work.bundles)) * plan.bundle_taps;
        return __popc(work.bundles) * plan.bundle_taps - LACE_MAX(end - taps, 0);
    }

    /* The n-th of its taps. */
    __device__ int32_t tap(const product_plan &plan, int32_t n) const {
        if (!plan.schedule) return n;
        const int32_t skipped = plan.bundle_taps == 1 ? n : n / plan.bundle_taps;
        int32_t bit = 0;
#pragma unroll
        for (int step = MASK_TAPS / 2; step > 0; step /= 2)
            if (__popc(work.bundles & ((1U << (bit + step)) - 1)) <= skipped) bit += step;
        return n + (bit - skipped) * plan.bundle_taps;
    }
};

/* The stages that gathering warps fill and multiplying warps empty, as one thread goes round them.
 *
 *   stage:  rows [ROWS][8 pieces], swizzled    weights [PLANES][8 pieces][COLUMNS]
 *   then:   barriers [stages][filled, emptied] */
template <typename Tile>
struct stage_ring {
    static constexpr uint32_t STAGE_BYTES =
        (Tile::ROWS + Tile::PLANES * Tile::COLUMNS) * LINE_BYTES;
    static constexpr uint32_t BARRIER_BYTES = sizeof(uint64_t);
    static constexpr uint32_t ALL_BARRIER_BYTES = 2 * MOST_STAGES * BARRIER_BYTES;

    uint32_t base;
    int32_t stages;
    int32_t stage = 0;
    uint32_t parity = 0;

    __device__ uint32_t tile() const { return base + stage * STAGE_BYTES; }
    __device__ uint32_t filled() const {
        return base + stages * STAGE_BYTES + 2 * stage * BARRIER_BYTES;
    }
    __device__ uint32_t emptied() const { return filled() + BARRIER_BYTES; }
    __device__ uint32_t bytes() const { return stages * STAGE_BYTES + ALL_BARRIER_BYTES; }

    __device__ void advance() {
        if (++stage < stages) return;
        stage = 0;
        parity ^= 1;
    }
};

/* A warp that gathers a quarter of each tile's rows, and of its weights.
 *
 * The pieces of all a job's taps form one sequence, cut into lines, so that no channel count wastes
 * more than the end of the last line. Taps are taken in batches of LINE_PIECES, which fill whole
 * lines. A batch's table entries are fetched LOOKAHEAD batches before its rows, across jobs. */
template <typename Tile>
class gatherer {
    static constexpr int ROWS = Tile::ROWS, COLUMNS = Tile::COLUMNS;
    static constexpr int LOOKAHEAD = 2;
    static constexpr int BATCH_TAPS = LINE_PIECES;
    static constexpr int WARP_LINES = WARP / LINE_PIECES; /* that one instruction copies */
    static constexpr int WARP_ROWS = ROWS / GATHERING_WARPS;
    static constexpr int LANE_ROWS = WARP_ROWS / WARP_LINES;
    static constexpr int PIECE_ENTRIES = PIECE_VALUES<int32_t>;
    static_assert(LANE_ROWS % LINE_PIECES == 0);

    struct alignas(PIECE_BYTES) tap_entries {
        int32_t rows[WARP_ROWS];
        int32_t weight_tap;
    };

    struct batch {
        int32_t taps; /* 0 after the last */
        int32_t column_tile;
    };

  public:
    struct entry_buffers {
        tap_entries of[LOOKAHEAD + 1][BATCH_TAPS];
    };

    __device__ gatherer(const product &task, const product_plan &plan, const stage_ring<Tile> &ring,
                        int warp)
        : task(task), plan(plan), ring(ring), warp(warp),
          buffers(reinterpret_cast<entry_buffers *>(shared_memory() + ring.bytes())[warp]),
          next_job(product_job::of_round(plan, 0)) {}

    __device__ void run() {
        batch ahead[LOOKAHEAD] = {};
        int buffer = 0;
#pragma unroll 1
        for (int unfetched = LOOKAHEAD;; unfetched -= unfetched > 0) {
            const batch now = ahead[0];
            if (!now.taps && !unfetched) break;
            __syncwarp();
            ahead[0] = ahead[1];
            ahead[1] = fetch_entries(buffers.of[buffer]);
            buffer = buffer == LOOKAHEAD ? 0 : buffer + 1;
            commit_copies();
            await_copies<LOOKAHEAD>();
            __syncwarp();
            gather_batch(now, buffers.of[buffer]);
        }
        await_all_copies();
    }

  private:
    /* Four lanes share a tap, each with a run of rows. */
    __device__ batch fetch_entries(tap_entries *entries) {
        if (taps_taken >= job_taps) {
            job = next_job;
            next_job = product_job::of_round(plan, ++round);
            job_taps = job.tap_count(plan, task.weights.taps);
            taps_taken = 0;
        }
        const batch fetched = {LACE_MIN(job_taps - taps_taken, BATCH_TAPS), job.column_tile};
        const int slot = lane_index() / WARP_LINES;
        const int run = lane_index() % WARP_LINES * LANE_ROWS;
        if (slot < fetched.taps) {
            const int32_t tap = job.tap(plan, taps_taken + slot);
            if (run == 0)
                entries[slot].weight_tap = task.mirrored ? task.weights.taps - 1 - tap : tap;
            fetch_run(tap, job.work.tile * ROWS + warp * WARP_ROWS + run, entries[slot].rows + run);
        }
        taps_taken += BATCH_TAPS;
        return fetched;
    }

    __device__ void fetch_run(int32_t tap, int32_t first, int32_t *entries) const {
        const links &from = task.from;
        if (from.kind != link_kind::TABLE ||
            (from.first_tap_sum >= 0 && from.table.rows - first < LANE_ROWS))
            return from.compute(tap, first, LANE_ROWS, entries);
        const int32_t *stored = from.table.entries + tap * from.table.pitch + first;
#pragma unroll
        for (int i = 0; i < LANE_ROWS; i += PIECE_ENTRIES)
            copy_piece(shared_address(entries + i), stored + i, true);
    }

    /* Eight lanes share a line, each with one piece. */
    __device__ void gather_batch(batch now, const tap_entries *entries) {
        const int32_t pieces = task.weights.pieces;
        const int32_t column = now.column_tile * COLUMNS;
        const char *x = task.x.data + task.weights.first_piece(column) * PIECE_BYTES;
        int32_t slot = 0;
        int32_t piece = lane_index() % LINE_PIECES;
#pragma unroll 1
        for (int32_t left = now.taps * pieces; left > 0; left -= LINE_PIECES) {
#pragma unroll 1
            for (; piece >= pieces; piece -= pieces) slot++;
            barrier_await(ring.emptied(), ring.parity ^ 1);
            const bool live = slot < now.taps;
            if (plan.cached)
                copy_rows<true>(entries[slot], x + piece * PIECE_BYTES, live);
            else
                copy_rows<false>(entries[slot], x + piece * PIECE_BYTES, live);
            /* Past the last tap the rows are zeros, so any weights will do. */
            copy_weights(column, live ? entries[slot].weight_tap * pieces + piece : 0);
            barrier_arrive_after_copies(ring.filled());
            ring.advance();
            piece += LINE_PIECES;
        }
    }

    template <bool CACHED>
    __device__ void copy_rows(const tap_entries &entries, const char *x, bool live) const {
        const int run = lane_index() / LINE_PIECES * LANE_ROWS;
        const uint32_t lines = ring.tile() + (warp * WARP_ROWS + run) * LINE_BYTES;
        int4 fetched[LANE_ROWS / PIECE_ENTRIES];
#pragma unroll
        for (int i = 0; i < LANE_ROWS / PIECE_ENTRIES; i++)
            fetched[i] = reinterpret_cast<const int4 *>(entries.rows + run)[i];
#pragma unroll
        for (int i = 0; i < LANE_ROWS; i++) {
            const int4 four = fetched[i / PIECE_ENTRIES];
            const int32_t rows[] = {four.x, four.y, four.z, four.w};
            int32_t row = rows[i % PIECE_ENTRIES];
            if (CACHED && row == LACE_TAP_ABSENT) row = task.from.background;
            copy_piece<CACHED>(lines + swizzled(i, lane_index() % LINE_PIECES),
                               x + int64_t{row} * task.x.pitch, live && row >= 0);
        }
    }

    /* `place` counts the pieces of one column's weights, and is that of this lane's piece. Half a
     * warp copies one piece of every column. */
    __device__ void copy_weights(int32_t column, int32_t place) const {
        constexpr int LANES = WARP * GATHERING_WARPS / LINE_PIECES;
        const packed_weights &weights = task.weights;
        const int piece = (warp * WARP + lane_index()) / LANES;
        const int lane = lane_index() % LANES;
        place = __shfl_sync(ALL_LANES, place, piece);
        uint32_t to = ring.tile() + ROWS * LINE_BYTES + (piece * COLUMNS + lane) * PIECE_BYTES;
        const char *from =
            weights.data + (int64_t{place} * weights.padded_columns + column + lane) * PIECE_BYTES;
        const int32_t columns = LACE_MIN(weights.padded_columns - column, COLUMNS);
#pragma unroll
        for (int plane = 0; plane < Tile::PLANES; plane++) {
            if (!plan.bulk_weights) {
#pragma unroll
                for (int first = 0; first < COLUMNS; first += LANES)
                    copy_piece(to + first * PIECE_BYTES, from + first * PIECE_BYTES,
                               first < columns);
            } else if (lane == 0) {
                copy_bulk(to, from, columns * PIECE_BYTES, ring.filled());
            }
            to += COLUMNS * LINE_BYTES;
            from += weights.plane_bytes();
        }
    }

    const product &task;
    const product_plan &plan;
    stage_ring<Tile> ring;
    const int warp;
    entry_buffers &buffers;
    product_job next_job;
    product_job job = {}; /* whose entries are being fetched */
    int32_t round = 0;
    int32_t job_taps = 0, taps_taken = 0;
};

} // namespace lace_cuda

#endif
