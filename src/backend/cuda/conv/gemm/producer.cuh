/* The producer warps of an implicit GEMM. docs/cuda-convolution.md has the whole picture.
 *
 * The vectors of all a job's taps form one sequence, cut into lines, so that no channel count
 * wastes more than the end of the last line. One step copies one line of every row, and its
 * weights:
 *
 *     vectors:  | tap 4: 0 1 2 3 4 5 | tap 13: 0 1 2 3 4 5 | tap 22: 0 1 2 3 4 5 | zeros
 *     steps:   |<----- warp 0: 8 vectors ----->|<----- warp 1: 8 vectors ---->|<- warp 2 ...
 *
 * Each warp takes whole steps in turn, across jobs. A lone warp issues slowly, so this pays a
 * step's bookkeeping once, beside the other warps' copying. Where stages are large and so few, it
 * matters more that each is filled soon, and two warps share a step.
 *
 * Eight lanes share a line, each with one vector. Those that always have the same tap, as lanes 0
 * to 3 do with 12 vectors to a row, form a group. It fetches that tap's entries into a slot of its
 * own. */
#ifndef LACE_BACKEND_CUDA_CONV_GEMM_PRODUCER_CUH
#define LACE_BACKEND_CUDA_CONV_GEMM_PRODUCER_CUH

#include "backend/cuda/conv/gemm/pipeline.cuh"

namespace lace_cuda {

template <typename Tile>
class producer {
    static constexpr int SHARERS = Tile::SHARERS, COLUMNS = Tile::COLUMNS;
    static constexpr int ROWS = TILE_ROWS / SHARERS,
                         VECTORS = K_TILE_VECTORS / SHARERS; /* a warp's */
    static constexpr int WARP_LINES = WARP / K_TILE_VECTORS; /* that one instruction copies */
    static constexpr int VECTOR_ENTRIES = VECTOR_VALUES<int32_t>;
    static constexpr uint32_t SLOT_BYTES = entry_slot_bytes(ROWS);

    /* What this lane copies in a step. */
    struct lane_step {
        int32_t column; /* the tile's first; negative after the last step */
        int32_t vector; /* of the row; negative past the job's last tap */
        int32_t place;  /* among the vectors of one column's weights */
    };

  public:
    __device__ producer(const gemm_task &task, const gemm_plan &plan, const pipeline<Tile> &ring,
                        int warp)
        : task(task), plan(plan), ring(ring), share(warp % SHARERS), step(warp / SHARERS),
          own(ring.bytes() + warp * producer_bytes(ROWS, plan.groups)) {}

    /* A step's entries are fetched while the warp's previous one waits for its stage. */
    __device__ void run() {
        if (step >= plan.turns) return;
        ring.advance(step);
        const uint32_t group = lane_index() % K_TILE_VECTORS / plan.group_vectors;
        uint32_t filling = own + MOST_BUNDLES + group * SLOT_BYTES;
        uint32_t ready = filling + plan.groups * SLOT_BYTES;
        member = opaque(lane_index() / K_TILE_VECTORS * plan.group_vectors +
                        lane_index() % plan.group_vectors);
        lane_step now = {-1};
#pragma unroll 1
        do {
            const lane_step next = next_step() ? fetch_entries(filling) : lane_step{-1};
            commit_copies();
            if (now.column >= 0) {
                await_copies<2>(); /* all but the last step's rows, and the next one's entries */
                __syncwarp();
                fill_stage(now, ready);
                ring.advance(plan.turns);
            }
            commit_copies();
            __syncwarp();
            now = next;
            const uint32_t used = ready;
            ready = filling;
            filling = used;
        } while (now.column >= 0);
        await_all_copies();
    }

  private:
    __device__ uint8_t *bundle_list() const {
        return reinterpret_cast<uint8_t *>(shared_memory() + own);
    }

    __device__ void list_bundles() const {
        uint8_t *list = bundle_list();
        uint32_t bits = job.work.bundles;
#pragma unroll 1
        for (int32_t word = 0;;) {
            if (bits >> lane_index() & 1)
                list[lanes_before(bits)] = word * MASK_TAPS + lane_index();
            if (++word >= task.order.words) break;
            list += __popc(bits);
            bits = task.order.wide_masks[job.work.tile * WIDE_MASK_WORDS + word];
        }
        __syncwarp();
    }

    /* Moves `nth_tap` and `vector` on, if any step is left. Dividing would take longer than
     * copying. */
    __device__ bool next_step() {
        const int32_t vectors = task.weights.vectors;
        if (step < job_steps) {
            vector += plan.turn_vectors;
            nth_tap += plan.turn_taps + (vector >= vectors);
            if (vector >= vectors) vector -= vectors;
        } else {
#pragma unroll 1
            do {
                step -= job_steps;
                job = scheduler.next(plan);
                if (!job.work.taps) return false;
                job_steps = divide_up(job.work.taps * vectors, K_TILE_VECTORS);
            } while (step >= job_steps);
            list_bundles();
            const int32_t position = step * K_TILE_VECTORS + lane_index() % K_TILE_VECTORS;
            nth_tap = position * plan.reciprocal >> RECIPROCAL_BITS;
            vector = position - nth_tap * vectors;
        }
        step += plan.turns;
        return true;
    }

    __device__ lane_step fetch_entries(uint32_t slot) const {
        /* Past the last tap the rows are zeros, so any weights will do. */
        const int32_t job_taps = job.work.taps;
        uint32_t tap = LACE_MIN(nth_tap, job_taps - 1);
        if (plan.bundle_taps == 1)
            tap = bundle_list()[tap];
        else if (plan.schedule)
            tap = bundle_list()[tap / plan.bundle_taps] * plan.bundle_taps + tap % plan.bundle_taps;
        if (nth_tap < job_taps) copy_entries(tap, slot);
        if (task.mirrored) tap = task.weights.taps - 1 - tap;
        const int32_t column = job.column_tile * COLUMNS;
        return {column, nth_tap < job_taps ? task.weights.first_vector(column) + vector : -1,
                static_cast<int32_t>(tap * task.weights.vectors + vector)};
    }

    __device__ void copy_entries(uint32_t tap, uint32_t slot) const {
        const neighbour_table &from = task.from;
        const int32_t first = job.work.tile * TILE_ROWS + share * ROWS;
        if (__builtin_expect(first >= plan.stored_rows, false)) {
            const int count = ROWS / WARP * plan.groups, run = member * count;
            return from.compute(tap, first + run, count,
                                reinterpret_cast<int32_t *>(shared_memory() + slot) + run);
        }
        const int32_t *stored = plan.schedule
                                    ? task.order.line(job.work.first_line + nth_tap) + share * ROWS
                                    : from.table.entries + tap * from.table.pitch + first;
#pragma unroll 1
        for (int i = member * VECTOR_ENTRIES; i < ROWS;
             i += WARP_LINES * plan.group_vectors * VECTOR_ENTRIES)
            copy_vector(ring.base + slot + i * sizeof(int32_t), stored + i, true);
    }

    __device__ void fill_stage(const lane_step &now, uint32_t slot) const {
        barrier_await(ring.emptied(), ring.parity ^ 1);
        if (plan.bulk_vectors)
            copy_weights_in_bulk(now);
        else
            copy_weights(now);
        if (plan.cached)
            copy_rows<true>(now, slot);
        else
            copy_rows<false>(now, slot);
        barrier_arrive_after_copies(ring.filled());
    }

    /* Of every 16 rows, eight lanes take four neighbours, whose entries are one load. */
    template <bool CACHED>
    __device__ void copy_rows(const lane_step &now, uint32_t slot) const {
        constexpr int PASS_ROWS = WARP_LINES * VECTOR_ENTRIES,
                      BATCH = LACE_MIN(4, ROWS / PASS_ROWS);
        const int run = lane_index() / K_TILE_VECTORS * VECTOR_ENTRIES;
        const uint32_t entries = ring.base + slot + run * sizeof(int32_t);
        const char *x = opaque(task.x.data + now.vector * VECTOR_BYTES);
        const uint32_t limit = now.vector < 0 ? 0 : INT32_MAX;
        uint32_t lines[VECTOR_ENTRIES];
#pragma unroll
        for (int i = 0; i < VECTOR_ENTRIES; i++)
            lines[i] = ring.tile() + share * ROWS * K_TILE_BYTES +
                       swizzled(run + i, lane_index() % K_TILE_VECTORS);
#pragma unroll
        for (int first = 0; first < ROWS; first += BATCH * PASS_ROWS) {
            uint32_t rows[BATCH][VECTOR_ENTRIES];
#pragma unroll
            for (int pass = 0; pass < BATCH; pass++)
                load_vector(rows[pass], entries + (first + pass * PASS_ROWS) * sizeof(int32_t));
#pragma unroll
            for (int i = 0; i < BATCH * VECTOR_ENTRIES; i++) {
                uint32_t row = rows[i / VECTOR_ENTRIES][i % VECTOR_ENTRIES];
                if (CACHED && static_cast<int32_t>(row) == LACE_TAP_ABSENT)
                    row = task.from.background;
                copy_vector<CACHED>(lines[i % VECTOR_ENTRIES] +
                                        (first + i / VECTOR_ENTRIES * PASS_ROWS) * K_TILE_BYTES,
                                    row_address(x, row, task.x.pitch), row < limit);
            }
        }
    }

    __device__ const char *weights_at(int32_t place, int32_t column) const {
        return row_address(task.weights.data + column * VECTOR_BYTES, place,
                           task.weights.padded_columns * VECTOR_BYTES);
    }

    __device__ void copy_weights(const lane_step &now) const {
        const int32_t columns = task.weights.padded_columns - now.column;
        constexpr int LANES = LACE_MAX(WARP / VECTORS, K_TILE_VECTORS); /* that share a vector */
#pragma unroll
        for (int first = 0; first < VECTORS; first += WARP / LANES) {
            const int vector = share * VECTORS + first + lane_index() / LANES,
                      lane = lane_index() % LANES;
            const char *from =
                weights_at(__shfl_sync(ALL_LANES, now.place, vector), now.column + lane);
            uint32_t to =
                ring.tile() + TILE_ROWS * K_TILE_BYTES + (vector * COLUMNS + lane) * VECTOR_BYTES;
#pragma unroll
            for (int plane = 0; plane < Tile::PLANES; plane++) {
#pragma unroll
                for (int i = 0; i < COLUMNS; i += LANES)
                    copy_vector(to + i * VECTOR_BYTES, from + i * VECTOR_BYTES,
                                i / COLUMN_PADDING * COLUMN_PADDING < columns);
                to += COLUMNS * K_TILE_BYTES;
                from += task.weights.plane_bytes();
            }
        }
    }

    __device__ void copy_weights_in_bulk(const lane_step &now) const {
        const int vector = lane_index(), run = plan.bulk_vectors;
        if (vector & (run - 1) || vector / VECTORS != share) return;
        const int32_t columns = LACE_MIN(task.weights.padded_columns - now.column, COLUMNS);
#pragma unroll
        for (int plane = 0; plane < Tile::PLANES; plane++)
            copy_bulk(ring.tile() + (TILE_ROWS + plane * COLUMNS) * K_TILE_BYTES +
                          vector * COLUMNS * VECTOR_BYTES,
                      weights_at(now.place, now.column) + plane * task.weights.plane_bytes(),
                      run * columns * VECTOR_BYTES, ring.filled());
    }

    const gemm_task &task;
    const gemm_plan &plan;
    pipeline<Tile> ring;
    const int share;
    int32_t step;       /* the next one, counted from the start of `job` */
    const uint32_t own; /* in shared memory: the job's bundles in order, then slots [2][groups] */
    uint32_t member;    /* this lane's number in its group */
    tile_scheduler scheduler;
    gemm_job job = {}; /* whose entries are being fetched */
    int32_t job_steps = 0;
    int32_t nth_tap = 0, vector = 0;
};

} // namespace lace_cuda

#endif
