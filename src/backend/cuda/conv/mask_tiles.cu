#include "backend/cuda/conv/mask_tiles.cuh"

#include "backend/cuda/slots.cuh"

namespace lace_cuda {
namespace {

constexpr int32_t REGION_TILES = REGION_ROWS / TILE_ROWS;
constexpr int SCHEDULE_THREADS = 1024;

/* Of the bundles in one word of the masks, copies those that the row's tile uses, from `line` on.
 */
__device__ __forceinline__ void copy_bundles(const ordering &job, int32_t row, int32_t line,
                                             int word, uint32_t mask, uint32_t used) {
    constexpr int BATCH = 8; /* the loads that a thread has in flight */
    const tap_table from = job.from;
    const int32_t bundle_taps = job.to.bundle_taps;
    for (int32_t within = 0; within < bundle_taps; within++) {
        int32_t *to = job.to.line(line + within) + threadIdx.x;
        for (uint32_t left = used; left;) {
            int32_t taps[BATCH];
            int32_t entries[BATCH];
#pragma unroll
            for (int i = 0; i < BATCH; i++, left &= left - 1) {
                const int32_t bundle = word * MASK_TAPS + __ffs(static_cast<int>(left)) - 1;
                taps[i] = left ? bundle * bundle_taps + within : from.taps;
                const bool reads = (mask & left & -left) && taps[i] < from.taps;
                entries[i] = reads ? from.at(taps[i], row) : LACE_TAP_ABSENT;
            }
#pragma unroll
            for (int i = 0; i < BATCH; i++, to += bundle_taps * TILE_ROWS)
                if (taps[i] < from.taps) *to = entries[i];
        }
    }
}

/* Only the last bundle can be short. */
template <int WORDS>
__device__ __forceinline__ int32_t taps_of(const ordering &job, const tap_mask<WORDS> &used) {
    int32_t bundles = 0;
    for (const uint32_t word : used.words) bundles += __popc(word);
    const int32_t size = job.to.bundle_taps;
    if (WORDS == 1 || size == 1) return bundles;
    const int32_t last = job.from.taps / size, rest = job.from.taps % size;
    const bool ends_short = rest && used.word(last / MASK_TAPS) >> last % MASK_TAPS & 1;
    return (bundles - ends_short) * size + ends_short * rest;
}

/* Finds a tile's bundles, and copies their entries into sorted order. While those have no memory,
 * it takes lines for them instead. Which lines a tile gets changes no result. */
template <int WORDS>
__global__ void __launch_bounds__(TILE_ROWS)
    arrange_kernel(const __grid_constant__ job_group<ordering> group) {
    using mask = tap_mask<WORDS>;
    __shared__ mask by_warp[TILE_ROWS / WARP];
    uint32_t tile = blockIdx.x;
    const ordering &job = group.job_of(&tile);
    await_previous_kernel();
    const auto position = static_cast<int32_t>(tile * TILE_ROWS + threadIdx.x);
    const bool present = position < job.from.rows;
    const int32_t row =
        present ? static_cast<int32_t>(job.sorted[position] >> ROW_SHIFT) : position;
    const mask own = present ? reinterpret_cast<const mask *>(job.from.masks)[row] : mask{};
    row_starts starts = {};
    if (WORDS == 1 && job.columns.rows && job.to.entries && present) starts = job.columns.rows[row];
    job.to.rows[position] = row;
    mask used;
    for (int i = 0; i < WORDS; i++) used.words[i] = __reduce_or_sync(ALL_LANES, own.words[i]);
    if (lane_index() == 0) by_warp[threadIdx.x / WARP] = used;
    __syncthreads();
    for (const mask &some : by_warp)
        for (int i = 0; i < WORDS; i++) used.words[i] |= some.words[i];
    if (!used.meets(used)) used.words[0] = 1;
    const int32_t taps = taps_of(job, used);
    int32_t line = static_cast<int32_t>(tile) * job.from.taps;
    if (job.lines && job.to.entries) {
        line = job.tiles[tile].first_line;
    } else if (threadIdx.x == 0) {
        job.tiles[tile] = {static_cast<int32_t>(tile), taps, used.words[0],
                           job.lines ? atomicAdd(job.lines, taps) : line};
        if (WORDS > 1) reinterpret_cast<mask *>(job.to.wide_masks)[tile] = used;
    }
    if (!job.to.entries) return;
    if (WORDS == 1 && job.columns.rows)
        return job.columns.expand(row, own.words[0], starts, used.words[0],
                                  job.to.line(line) + threadIdx.x, TILE_ROWS);
#pragma unroll 1
    for (int i = 0; i < WORDS; i++) {
        copy_bundles(job, row, line, i, own.word(i), used.word(i));
        line += __popc(used.word(i)) * job.to.bundle_taps;
    }
}

/* A block orders one region's tiles by their number of taps. Regions fall and rise in turn, so that
 * the whole sequence has no jumps, and the last region, which may be small, comes first. The sort
 * is stable, since a block's sums over its tiles must repeat. */
__global__ void __launch_bounds__(SCHEDULE_THREADS)
    schedule_kernel(const __grid_constant__ job_group<ordering> group) {
    constexpr int SHARE = REGION_TILES / SCHEDULE_THREADS;
    __shared__ int32_t counts[SHARE][WARP][WARP + 1]; /* by class and warp */
    __shared__ int32_t totals[WARP];
    uint32_t region = blockIdx.x;
    const ordering &job = group.job_of(&region);
    const int32_t tiles = divide_up(job.from.rows, TILE_ROWS), first_tile = region * REGION_TILES;
    const int32_t end = LACE_MIN(first_tile + REGION_TILES, tiles);
    const int warp = warp_index(), lane = lane_index();
    const int shift = WARP - __clz((job.from.taps - 1) / WARP); /* which leaves WARP classes */
    for (auto &some : counts) some[lane][warp] = 0;
    await_previous_kernel();
    tile_work work[SHARE];
    int classes[SHARE], ranks[SHARE];
#pragma unroll
    for (int i = 0; i < SHARE; i++) {
        const int32_t tile = first_tile + i * SCHEDULE_THREADS + static_cast<int>(threadIdx.x);
        work[i] = job.tiles[LACE_MIN(tile, end - 1)];
        const int weight = (work[i].taps - 1) >> shift;
        classes[i] = tile >= end ? -1 : region % 2 ? weight : WARP - 1 - weight;
    }
#pragma unroll
    for (int i = 0; i < SHARE; i++) {
        const uint32_t alike = __match_any_sync(ALL_LANES, classes[i]);
        ranks[i] = lanes_before(alike);
        __syncwarp();
        if (classes[i] >= 0 && ranks[i] == 0) counts[i][classes[i]][warp] = __popc(alike);
    }
    __syncthreads();
    int32_t total = 0;
#pragma unroll
    for (auto &some : counts) {
        const int32_t count = some[warp][lane], running = total + warp_running_sum(count);
        some[warp][lane] = running - count;
        total = __shfl_sync(ALL_LANES, running, WARP - 1);
    }
    if (lane == 0) totals[warp] = total;
    __syncthreads();
    const int32_t start = tiles - end + warp_running_sum(totals[lane]) - totals[lane];
#pragma unroll
    for (int i = 0; i < SHARE; i++) {
        const int32_t place = __shfl_sync(ALL_LANES, start, classes[i] & (WARP - 1)) + ranks[i];
        if (classes[i] >= 0) job.to.schedule[place + counts[i][classes[i]][warp]] = work[i];
    }
}

lace_status arrange(lace_device *device, const ordering *jobs, int32_t count, bool counting) {
    for (const int32_t words : {1, WIDE_MASK_WORDS})
        LACE_TRY(for_rows(device, words == 1 ? arrange_kernel<1> : arrange_kernel<WIDE_MASK_WORDS>,
                          TILE_ROWS, TILE_ROWS, jobs, count, [=](const ordering &job) {
                              return job.to.words == words && (job.lines || !counting);
                          }));
    return LACE_OK;
}

lace_status take_counted(lace_device *device, ordering *jobs, int32_t count, int32_t *lines) {
    int32_t *host;
    LACE_TAKE(&device->host, host, count);
    LACE_TRY(zero(device, lines, count * sizeof *lines));
    LACE_TRY(arrange(device, jobs, count, true));
    LACE_TRY(download(device, host, lines, count * sizeof *lines));
    for (int32_t i = 0; i < count; i++)
        if (jobs[i].lines)
            LACE_TAKE(&device->memory, jobs[i].to.entries, int64_t{host[i]} * TILE_ROWS);
    lace_pool_give(&device->host, host);
    return LACE_OK;
}

} // namespace

lace_status tiles_build(lace_device *device, ordering *jobs, int32_t count, int32_t *lines) {
    if (std::any_of(jobs, jobs + count, [](const ordering &job) { return job.lines; }))
        LACE_TRY(take_counted(device, jobs, count, lines));
    LACE_TRY(arrange(device, jobs, count, false));
    return for_rows(device, schedule_kernel, SCHEDULE_THREADS, REGION_ROWS, jobs, count,
                    [](const ordering &) { return true; });
}

} // namespace lace_cuda
