/* The map of a pool whose windows are mostly empty. Each fine site finds the few windows that hold
 * it, and a stable sort by window turns that into each window's sites, in the order of its taps. */
#include "backend/cuda/maps/window_lists.cuh"

#include "backend/cuda/maps/site_set.cuh"
#include "backend/cuda/maps/walk.cuh"
#include "backend/cuda/primitives/sort.cuh"

extern "C" {
#include "backend/tap_box.h"
}

namespace lace_cuda {
namespace {

/* A fine row has `readers.taps` slots. Those left over get a key that sorts after every window. */
__global__ void __launch_bounds__(BLOCK)
    find_readers_kernel(window shape, site_set fine, site_set coarse, tap_table readers,
                        sort_buffers pairs) {
    await_previous_kernel();
    for (int64_t i = grid_thread(); i < readers.rows; i += grid_threads()) {
        const auto row = static_cast<int32_t>(i);
        int32_t slot = 0;
        const auto put = [&](int32_t reader) {
            readers.entries[slot * readers.pitch + i] = reader;
            pairs.keys[i * readers.taps + slot] = reader >= 0 ? reader : coarse.count;
            pairs.values[i * readers.taps + slot] = row;
            slot++;
        };
        site_finder finder(coarse, row_hint(row, fine.count, coarse.count));
        walk_inside<TO_COARSE>(shape, fine.at(row),
                               [&](const site &where) { put(finder.find(where)); });
        while (slot < readers.taps) put(LACE_TAP_ABSENT);
    }
}

__device__ __forceinline__ lace_tap_box taps_inside(const window &shape, const site &coarse) {
    lace_tap_box taps;
    taps.sum_limit = shape.sum_limit;
#pragma unroll
    for (int axis = 0; axis < AXES; axis++) {
        const window_axis &along = shape.axes[axis];
        const int32_t at = coarse.at[axis];
        const int32_t count =
            along.regions ? along.regions[at].y - along.regions[at].x : along.kernel;
        taps.axes[axis] =
            lace_tap_range_within(along.fine_at(at, 0), along.regions ? 1 : along.dilation, count,
                                  shape.fine.low[axis], shape.fine.high[axis]);
    }
    return taps;
}

__global__ void __launch_bounds__(BLOCK)
    find_absences_kernel(window shape, site_set fine, site_set coarse, window_lists lists) {
    await_previous_kernel();
    for (int64_t row = grid_thread(); row < coarse.count; row += grid_threads()) {
        const lace_tap_box taps = taps_inside(shape, coarse.at(static_cast<int32_t>(row)));
        const int32_t end = lists.first[row + 1];
        absence found = {lists.first[row], lace_tap_box_count(&taps) - (end - lists.first[row])};
        int32_t position[AXES];
        lace_tap_box_begin(&taps, position);
        for (; found.taps > 0 && found.place < end; found.place++) {
            const site present = fine.at(lists.rows[found.place]);
            if (!lace_tap_box_pass(&taps, position, present.at)) break;
        }
        lists.absences[row] = found;
    }
}

lace_status mark_windows(lace_device *device, const uint64_t *keys, uint32_t slots, int64_t windows,
                         int32_t *first) {
    return for_each(device, windows + 1, [=] __device__(int64_t row) {
        first[row] = static_cast<int32_t>(
            bisect(0, slots, [&](uint32_t i) { return keys[i] < static_cast<uint64_t>(row); }));
    });
}

} // namespace

lace_status window_lists_build(lace_device *device, const lace_map *map, map_storage &own) {
    const site_set fine = site_set_of(map->fine);
    const site_set coarse = site_set_of(map->coarse);
    const int64_t slots_each = most_reached(own.shape, TO_COARSE);
    const int64_t slots = fine.count * slots_each;
    if (slots >= INT32_MAX)
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED,
                         "a pool's windows may hold %lld sites, and the GPU sorts at most %d; use "
                         "a smaller batch or a larger stride",
                         static_cast<long long>(slots), INT32_MAX - 1);
    own.readers = {nullptr, fine.count, nullptr, fine.count, static_cast<int32_t>(slots_each)};
    sort_buffers pairs;
    LACE_TAKE(&device->memory, own.readers.entries, slots);
    LACE_TAKE(&device->memory, own.lists.first, int64_t{coarse.count} + 1);
    LACE_TRY(sort_buffers_take(device, slots, &pairs));
    LACE_TRY(launch(device, find_readers_kernel, spread_over(device, fine.count), own.shape, fine,
                    coarse, own.readers, pairs));
    LACE_TRY(sort_pairs(device, static_cast<int32_t>(slots), bits_for(coarse.count), &pairs));
    LACE_TRY(mark_windows(device, pairs.keys, static_cast<uint32_t>(slots), coarse.count,
                          own.lists.first));
    own.lists.rows = pairs.values;
    pairs.values = nullptr;
    sort_buffers_give(device, pairs);
    if (!map->window.ground) return LACE_OK;
    LACE_TAKE(&device->memory, own.lists.absences, coarse.count);
    return launch(device, find_absences_kernel, spread_over(device, coarse.count), own.shape, fine,
                  coarse, own.lists);
}

} // namespace lace_cuda
