/* Building a map's tables. */
#include "backend/cuda/conv/layouts_build.cuh"
#include "backend/cuda/maps/columns.cuh"
#include "backend/cuda/maps/site_set.cuh"
#include "backend/cuda/maps/walk.cuh"
#include "backend/cuda/maps/window_lists.cuh"
#include "backend/cuda/primitives/grouped.cuh"
#include "backend/cuda/slots.cuh"

namespace lace_cuda {
namespace {

struct side {
    site_set sites;
    row_numbers numbers{nullptr};
};

template <direction WAY>
__device__ __forceinline__ void fill_row(const window &shape, const side &from, const side &to,
                                         const tap_table &table, int64_t row) {
    int32_t *entry = table.entries + row;
    uint32_t mask = 0;
    if (row < table.rows) {
        const int32_t own_site = from.numbers.site(static_cast<int32_t>(row));
        site_finder finder(to.sites, row_hint(own_site, from.sites.count, to.sites.count));
        uint32_t bit = 1;
        walk<WAY>(shape, from.sites.at(own_site), [&](const site &where, bool inside) {
            const int32_t found = inside ? finder.find(where) : entry_beyond<WAY>(shape);
            *entry = to.numbers.row(found);
            entry += table.pitch;
            mask |= found >= 0 ? bit : 0;
            bit <<= 1;
        });
    } else {
        for (int32_t tap = 0; tap < table.taps; tap++) entry[tap * table.pitch] = LACE_TAP_ABSENT;
    }
    if (table.masks) table.masks[row] = mask;
}

struct table_pair {
    window shape;
    side fine, coarse;
    tap_table reads, readers; /* with no pitch if it is not to be filled */
};

/* A thread for each padded row of `reads`, and then for each of `readers`. */
__global__ void __launch_bounds__(TABLE_ROWS)
    fill_tables_kernel(const __grid_constant__ job_group<table_pair> group) {
    uint32_t block = blockIdx.x;
    const table_pair &job = group.job_of(&block);
    await_previous_kernel();
    const int64_t row = int64_t{block} * TABLE_ROWS + threadIdx.x;
    if (row < job.reads.pitch)
        fill_row<TO_FINE>(job.shape, job.coarse, job.fine, job.reads, row);
    else
        fill_row<TO_COARSE>(job.shape, job.fine, job.coarse, job.readers, row - job.reads.pitch);
}

lace_status fill_tables(lace_device *device, const map_job *jobs, int32_t count) {
    return launch_grouped(
        device, fill_tables_kernel, TABLE_ROWS, count, [&](int32_t i, table_pair *pair) -> int64_t {
            const lace_map &map = *jobs[i].map;
            const map_storage &own = storage_of(&map);
            if (jobs[i].by_columns || !own.reads.entries) return 0;
            *pair = {own.shape,
                     {site_set_of(map.fine), row_numbers(map.fine_rows)},
                     {site_set_of(map.coarse), row_numbers(map.coarse_rows)},
                     own.reads,
                     lace_window_is_symmetric(&map.window) ? tap_table{} : own.readers};
            return (pair->reads.pitch + pair->readers.pitch) / TABLE_ROWS;
        });
}

lace_status take_table(lace_device *device, bool with_entries, tap_table *table) {
    table->pitch = lace_round_up(int64_t{table->rows} + 1, TABLE_ROWS);
    if (with_entries) LACE_TAKE(&device->memory, table->entries, table->pitch * table->taps);
    if (table->taps <= MASK_TAPS) LACE_TAKE(&device->memory, table->masks, table->pitch);
    return LACE_OK;
}

int32_t reader_taps(const lace_map *map, const window &shape) {
    if (!map->window.region_start[0]) return map->taps;
    int32_t taps = 1;
    for (const window_axis &axis : shape.axes) taps *= axis.readers;
    return taps;
}

lace_status take_tables(lace_device *device, map_job *job) {
    const lace_map &map = *job->map;
    map_storage &own = storage_of(&map);
    const layout_choice choice = choose_layouts(map);
    job->by_columns = suits_columns(map);
    if (job->by_columns && columns_fit(map) && (choice.sorted_reads || map.coarse_rows))
        LACE_TRY(column_starts_take(device, map, &job->columns));
    LACE_TRY(take_table(device, choice.plain_reads || !job->columns.rows, &own.reads));
    if (!(map.uses & (LACE_USE_TRANSPOSE | LACE_USE_BACKWARD))) return LACE_OK;
    if (!lace_window_is_symmetric(&map.window)) return take_table(device, true, &own.readers);
    if (!own.reads.entries) return LACE_OK;
    own.readers.entries = own.reads.entries + (map.taps - 1) * own.reads.pitch;
    own.readers.pitch = -own.reads.pitch;
    return LACE_OK;
}

/* Takes what the map's tables need. One that has lists instead is then complete. */
lace_status begin(lace_device *device, map_job *job) {
    /* On so few rows, working out what a tap reads would be much of a layer's time. */
    const int64_t few_rows = TILE_ROWS * queue_of(device).processors;
    lace_map *map = job->map;
    map_storage *own;
    LACE_TAKE(&device->host, own, 1);
    *own = {};
    map->own = own;
    LACE_TRY(window_make(device, map->window, map->fine->field, map->coarse->field, &own->shape));
    own->dense = map->fine->full && map->coarse->full && !map->fine_rows && !map->coarse_rows &&
                 !map->window.listed && !(map->window.ground && map->fine->count <= few_rows);
    own->reads.rows = static_cast<int32_t>(map->coarse->count);
    own->reads.taps = map->taps;
    own->readers.rows = static_cast<int32_t>(map->fine->count);
    own->readers.taps = reader_taps(map, own->shape);
    if (lace_map_suits_lists(map)) return window_lists_build(device, map, *own);
    return own->dense ? LACE_OK : take_tables(device, job);
}

/* For a copy of a storage that has lists instead. */
lace_status add_reads(lace_device *device, const lace_map *map, map_storage &own) {
    lace_map forward = *map;
    forward.own = &own;
    own.readers = {};
    LACE_TRY(take_table(device, true, &own.reads));
    const map_job job = {&forward};
    return fill_tables(device, &job, 1);
}

__global__ void count_pairs_kernel(map_storage map, unsigned long long *total) {
    await_previous_kernel();
    unsigned long long pairs = 0;
    for (int64_t row = grid_thread(); row < map.reads.rows; row += grid_threads()) {
        if (map.lists.first)
            pairs += map.lists.first[row + 1] - map.lists.first[row];
        else
            for_each_entry<TO_FINE>(map, static_cast<int32_t>(row),
                                    [&](int32_t entry) { pairs += entry >= 0; });
    }
    pairs = warp_sum(pairs);
    if (threadIdx.x % WARP == 0) atomicAdd(total, pairs);
}

/* A table that has been sorted may be gone. */
__global__ void count_sorted_pairs_kernel(mask_sort order, unsigned long long *total) {
    await_previous_kernel();
    const tile_work work = order.schedule[blockIdx.x];
    int32_t pairs = 0;
    for (int32_t i = 0; i < work.taps; i++)
        pairs += order.line(work.first_line + i)[threadIdx.x] >= 0;
    pairs = __reduce_add_sync(ALL_LANES, pairs);
    if (lane_index() == 0) atomicAdd(total, pairs);
}

lace_status build_together(lace_device *device, const map_job *jobs, int32_t count) {
    LACE_TRY(search_columns(device, jobs, count));
    LACE_TRY(fill_tables(device, jobs, count));
    LACE_TRY(conv_layouts_build(device, jobs, count));
    for (int32_t i = 0; i < count; i++) lace_pool_give(&device->memory, jobs[i].columns.rows);
    return LACE_OK;
}

} // namespace

/* Maps that fill the GPU gain nothing from company, and the next can reuse their scratch. */
lace_status maps_build(lace_device *device, lace_map *const *maps, int32_t count) {
    constexpr int64_t ENOUGH_ENTRIES = 1 << 23;
    map_job *jobs;
    LACE_TAKE(&device->host, jobs, count);
    for (int32_t next = 0; next < count;) {
        int32_t taken = 0;
        for (int64_t entries = 0; next < count && entries < ENOUGH_ENTRIES; taken++) {
            lace_map *map = maps[next++];
            jobs[taken] = {map};
            LACE_TRY(begin(device, &jobs[taken]));
            entries += map->coarse->count * map->taps;
        }
        LACE_TRY(build_together(device, jobs, taken));
    }
    lace_pool_give(&device->host, jobs);
    return LACE_OK;
}

lace_status map_build(lace_device *device, lace_map *map) { return maps_build(device, &map, 1); }

lace_status map_table(lace_device *device, const lace_map *map, int32_t *host) {
    map_storage own = storage_of(map);
    if (own.lists.first) LACE_TRY(add_reads(device, map, own));
    const int64_t count = map->coarse->count * map->taps;
    int32_t *table;
    LACE_TAKE(&device->memory, table, count);
    LACE_TRY(for_each(device, own.reads.rows, [=] __device__(int64_t row) {
        int32_t *out = table + row * own.reads.taps;
        for_each_entry<TO_FINE>(own, static_cast<int32_t>(row),
                                [&](int32_t entry) { *out++ = entry; });
    }));
    LACE_TRY(download(device, host, table, count * sizeof *table));
    lace_pool_give(&device->memory, table);
    return LACE_OK;
}

lace_status map_pairs(lace_device *device, const lace_map *map, int64_t *pairs) {
    unsigned long long *total;
    LACE_TAKE(&device->memory, total, 1);
    LACE_TRY(zero(device, total, sizeof *total));
    const map_storage &own = storage_of(map);
    if (own.conv && own.conv->reads.rows) {
        const auto tiles = static_cast<unsigned>(divide_up(own.reads.rows, TILE_ROWS));
        LACE_TRY(
            launch(device, count_sorted_pairs_kernel, {tiles, TILE_ROWS}, own.conv->reads, total));
    } else {
        LACE_TRY(launch(device, count_pairs_kernel, spread_over(device, map->coarse->count), own,
                        total));
    }
    LACE_TRY(download(device, pairs, total, sizeof *pairs));
    lace_pool_give(&device->memory, total);
    return LACE_OK;
}

} // namespace lace_cuda
