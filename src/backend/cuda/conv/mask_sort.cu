/* The mask sort: a table's rows in the order of the taps that they use.
 *
 *   masks  -> keys [row : 32][mask_key : 32] -> radix passes -> tiles: see mask_tiles.cuh
 *
 * Rows move only within a region, so that a large input keeps some locality. */
#include "backend/cuda/conv/layouts_build.cuh"
#include "backend/cuda/conv/mask_tiles.cuh"

namespace lace_cuda {
namespace {

/* Wide layers are bound by arithmetic, and repay a third pass, given rows enough to fill tiles with
 * what it tells apart. */
constexpr int32_t FINE_KEY_CHANNELS = 192, FINE_KEY_ROWS = 1 << 15;

template <int WORDS>
struct region_keys {
    radix_sort sort;
    const tap_mask<WORDS> *masks;
    int32_t first_row;
    mask_key<WORDS> key;
};

__global__ void wide_masks_kernel(const __grid_constant__ job_group<ordering> group) {
    uint32_t block = blockIdx.x;
    const ordering &job = group.job_of(&block);
    await_previous_kernel();
    const int64_t row = int64_t{block} * BLOCK + threadIdx.x;
    if (row >= job.from.rows) return;
    const int32_t bundle_taps = job.to.bundle_taps;
    tap_mask<WIDE_MASK_WORDS> mask = {};
    int32_t tap = 0;
#pragma unroll
    for (uint32_t &word : mask.words) {
        const int32_t end = LACE_MIN(tap + MASK_TAPS * bundle_taps, job.from.taps);
        uint32_t bit = 1;
#pragma unroll 8
        for (int32_t left = bundle_taps; tap < end; tap++) {
            word |= job.from.at(tap, row) >= 0 ? bit : 0;
            if (--left > 0) continue;
            left = bundle_taps;
            bit <<= 1;
        }
    }
    reinterpret_cast<decltype(mask) *>(job.from.masks)[row] = mask;
}

template <int WORDS>
__global__ void __launch_bounds__(RADIX_THREADS)
    mask_keys_kernel(const __grid_constant__ job_group<region_keys<WORDS>> group) {
    uint32_t tile = blockIdx.x;
    const region_keys<WORDS> &job = group.job_of(&tile);
    __shared__ tap_list inside[1 << KEY_FACES];
    if (threadIdx.x < 1 << job.key.face_count)
        inside[threadIdx.x] = job.key.taps_inside(threadIdx.x);
    radix_count(
        job.sort, tile, [&](int32_t i) { return job.masks[job.first_row + i]; },
        [&](const tap_mask<WORDS> &mask, int32_t i) {
            return static_cast<uint64_t>(job.first_row + i) << ROW_SHIFT | job.key.of(mask, inside);
        });
}

int32_t regions_of(const tap_table &table) { return divide_up(table.rows, REGION_ROWS); }

/* Takes all but the entries that are to be counted first. */
lace_status begin(lace_device *device, const order_request &request, int32_t *lines,
                  ordering *job) {
    const tap_table &table = request.table;
    const int64_t padded = lace_round_up(table.rows, TILE_ROWS), tiles = padded / TILE_ROWS;
    *job = {table, request.columns};
    mask_sort &order = job->to;
    order.bundle_taps = divide_up(table.taps, MOST_BUNDLES);
    order.words = table.masks ? 1 : WIDE_MASK_WORDS;
    if ((request.map->uses & LACE_USE_BACKWARD) &&
        padded * table.taps >= entries_worth_a_wait(device))
        job->lines = lines;
    else
        LACE_TAKE(&device->memory, order.entries, padded * table.taps);
    LACE_TAKE(&device->memory, order.rows, padded);
    LACE_TAKE(&device->memory, order.schedule, tiles);
    LACE_TAKE(&device->memory, job->tiles, tiles);
    if (table.masks) return LACE_OK;
    LACE_TAKE(&device->memory, order.wide_masks, tiles * WIDE_MASK_WORDS);
    LACE_TAKE(&device->memory, job->from.masks, padded * WIDE_MASK_WORDS);
    return LACE_OK;
}

int32_t passes_for(const lace_map &map, const tap_table &table) {
    if (table.taps <= DIGIT_BITS) return 1;
    return map.widest >= FINE_KEY_CHANNELS && table.rows >= FINE_KEY_ROWS ? 3 : 2;
}

/* What the sort of one region is of. */
struct region_source {
    const lace_map *map;
    const ordering *job;
    int32_t first_row;
};

template <int WORDS>
lace_status make_keys(lace_device *device, const region_source *regions, const radix_sort *sorts,
                      int32_t count, int32_t *positions) {
    return launch_grouped(
        device, mask_keys_kernel<WORDS>, RADIX_THREADS, count,
        [&](int32_t i, region_keys<WORDS> *keys) {
            const auto [map, job, first_row] = regions[i];
            if (job->to.words != WORDS) return 0;
            lace_window_positions(&map->window, positions);
            *keys = {sorts[i], reinterpret_cast<const tap_mask<WORDS> *>(job->from.masks),
                     first_row,
                     mask_key_for<WORDS>(map->window, positions, map->taps, job->to.bundle_taps,
                                         sorts[i].passes * DIGIT_BITS)};
            return sorts[i].tiles;
        });
}

/* `keys` has room for all the jobs' rows, twice. */
lace_status sort_rows(lace_device *device, const order_request *requests, ordering *jobs,
                      int32_t count, uint64_t *keys) {
    int32_t total = 0, most_taps = 0;
    for (int32_t i = 0; i < count; i++) {
        total += regions_of(jobs[i].from);
        most_taps = LACE_MAX(most_taps, requests[i].map->taps);
    }
    radix_sort *sorts;
    region_source *regions;
    int32_t *positions;
    LACE_TAKE(&device->host, sorts, total);
    LACE_TAKE(&device->host, regions, total);
    LACE_TAKE(&device->host, positions, int64_t{most_taps} * LACE_MAX_DIMS);
    for (int32_t i = 0, next = 0; i < count; i++) {
        const int32_t rows = jobs[i].from.rows, passes = passes_for(*requests[i].map, jobs[i].from);
        for (int32_t region = 0; region < regions_of(jobs[i].from); region++, next++) {
            const int32_t first = region * REGION_ROWS;
            sorts[next] = {
                {keys + first, keys + rows + first}, LACE_MIN(rows - first, REGION_ROWS), passes};
            regions[next] = {requests[i].map, &jobs[i], first};
        }
        jobs[i].sorted = passes % 2 ? keys + rows : keys;
        keys += 2 * int64_t{rows};
    }
    LACE_TRY(radix_plan(device, sorts, total));
    LACE_TRY(make_keys<1>(device, regions, sorts, total, positions));
    LACE_TRY(make_keys<WIDE_MASK_WORDS>(device, regions, sorts, total, positions));
    LACE_TRY(radix_passes(device, sorts, total));
    lace_pool_give(&device->host, positions);
    lace_pool_give(&device->host, regions);
    lace_pool_give(&device->host, sorts);
    return LACE_OK;
}

} // namespace

lace_status mask_sorts_build(lace_device *device, const order_request *requests, int32_t count) {
    if (count == 0) return LACE_OK;
    ordering *jobs;
    LACE_TAKE(&device->host, jobs, count);
    int32_t *lines;
    LACE_TAKE(&device->memory, lines, count);
    int64_t rows = 0;
    for (int32_t i = 0; i < count; i++) {
        LACE_TRY(begin(device, requests[i], lines + i, &jobs[i]));
        rows += jobs[i].from.rows;
    }
    uint64_t *keys;
    LACE_TAKE(&device->memory, keys, 2 * rows);
    LACE_TRY(for_rows(device, wide_masks_kernel, BLOCK, BLOCK, jobs, count,
                      [](const ordering &job) { return job.to.words > 1; }));
    LACE_TRY(sort_rows(device, requests, jobs, count, keys));
    LACE_TRY(tiles_build(device, jobs, count, lines));
    for (int32_t i = 0; i < count; i++) {
        *requests[i].order = jobs[i].to;
        if (!requests[i].table.masks) lace_pool_give(&device->memory, jobs[i].from.masks);
        lace_pool_give(&device->memory, jobs[i].tiles);
    }
    lace_pool_give(&device->memory, keys);
    lace_pool_give(&device->memory, lines);
    lace_pool_give(&device->host, jobs);
    return LACE_OK;
}

} // namespace lace_cuda
