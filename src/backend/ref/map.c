/* Kernel maps: a table of what each tap reads, found by binary search. */
#include "backend/ref/lattice.h"

bool lace_ref_reach(const lace_window *window, const lace_field *fine, const int32_t *site,
                    const int32_t *position, int32_t *reached) {
    reached[0] = site[0];
    for (int32_t axis = 0; axis < window->dims; axis++) {
        const int64_t j = site[1 + axis];
        const int64_t k = position[axis];
        int64_t coordinate;
        if (window->region_start[axis]) {
            coordinate = window->region_start[axis][j] + k;
            if (coordinate >= window->region_end[axis][j]) return false;
        } else {
            coordinate =
                j * window->stride[axis] - window->padding[axis] + k * window->dilation[axis];
        }
        if (!lace_ref_in_field(fine, axis, coordinate)) return false;
        reached[1 + axis] = (int32_t)coordinate;
    }
    return true;
}

lace_status lace_ref_take_positions(lace_device *device, const lace_window *window,
                                    int32_t **positions) {
    LACE_TAKE(&device->memory, *positions, (int64_t)lace_window_taps(window) * LACE_MAX_DIMS);
    lace_window_positions(window, *positions);
    return LACE_OK;
}

int32_t lace_ref_find_row(const lace_sites *sites, const int32_t *coords, const int32_t *site) {
    const int32_t dims = sites->field.dims;
    int64_t low = 0;
    int64_t high = sites->count;
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        const int order = lace_ref_compare(coords + middle * (1 + dims), site, dims);
        if (order == 0) return (int32_t)middle;
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return LACE_TAP_ABSENT;
}

lace_status lace_ref_map_build(lace_device *device, lace_map *map) {
    const lace_window *window = &map->window;
    const int32_t beyond =
        window->ground && !window->submanifold ? LACE_TAP_OUTSIDE : LACE_TAP_ABSENT;
    int32_t *table, *fine, *coarse, *positions;
    LACE_TAKE(&device->memory, table, map->coarse->count * map->taps);
    LACE_TRY(lace_ref_take_coords(device, map->fine, &fine));
    LACE_TRY(lace_ref_take_coords(device, map->coarse, &coarse));
    LACE_TRY(lace_ref_take_positions(device, window, &positions));
    for (int64_t row = 0; row < map->coarse->count; row++) {
        for (int64_t tap = 0; tap < map->taps; tap++) {
            int32_t site[1 + LACE_MAX_DIMS] = {0};
            const bool inside =
                lace_ref_reach(window, &map->fine->field, coarse + row * (1 + window->dims),
                               positions + tap * LACE_MAX_DIMS, site);
            table[row * map->taps + tap] =
                inside ? lace_ref_find_row(map->fine, fine, site) : beyond;
        }
    }
    lace_pool_give(&device->memory, positions);
    lace_pool_give(&device->memory, coarse);
    lace_pool_give(&device->memory, fine);
    map->own = table;
    return LACE_OK;
}

lace_status lace_ref_map_table(lace_device *device, const lace_map *map, int32_t *host) {
    const size_t bytes = (size_t)(map->coarse->count * map->taps) * sizeof *host;
    return device->backend->download(device, host, map->own, bytes);
}

lace_status lace_ref_map_pairs(lace_device *device, const lace_map *map, int64_t *pairs) {
    int32_t *table;
    LACE_TRY(lace_ref_take_table(device, map, &table));
    *pairs = 0;
    for (int64_t i = 0; i < map->coarse->count * map->taps; i++) *pairs += table[i] >= 0;
    lace_pool_give(&device->memory, table);
    return LACE_OK;
}
