#include "backend/cpu/maps/map_build.h"

#include "backend/cpu/maps/arrays.h"
#include "backend/cpu/maps/map_lists.h"
#include "backend/cpu/maps/window_lists.h"

#include <string.h>

static lace_status mark_pairs(lace_device *device, const lace_map *map) {
    enum { FEWEST_PAIRS_A_TAP = 4096 }; /* with fewer, there are few parts to even out */
    lace_cpu_map *own = map->own;
    if (!(map->uses & LACE_USE_BACKWARD) || own->pair_count / map->taps < FEWEST_PAIRS_A_TAP)
        return LACE_OK;
    LACE_TAKE(&device->memory, own->pairs_before, LACE_MAP_MARKS + 1);
    memset(own->pairs_before, 0, (LACE_MAP_MARKS + 1) * sizeof *own->pairs_before);
    for (const lace_pairs *list = own->pairs; list < own->pairs + map->taps; list++)
        for (int64_t mark = 1; mark <= LACE_MAP_MARKS; mark++)
            own->pairs_before[mark] += lace_count_up_to(
                list->to, list->count, map->coarse->count * mark / LACE_MAP_MARKS - 1);
    return LACE_OK;
}

static lace_status build_by_taps(lace_device *device, const lace_map *map) {
    lace_cpu_map *own = map->own;
    LACE_TAKE(&device->memory, own->positions, (int64_t)map->taps * LACE_MAX_DIMS);
    lace_window_positions(&map->window, own->positions);
    if (!map->fine->full || !map->coarse->full || map->window.region_start[0]) {
        LACE_TRY(lace_map_list_pairs(device, map));
        return mark_pairs(device, map);
    }
    own->pair_count = lace_map_count_full_pairs(map);
    return LACE_OK;
}

lace_status lace_cpu_map_build(lace_device *device, lace_map *map) {
    lace_cpu_map *own;
    LACE_TAKE(&device->memory, own, 1);
    *own = (lace_cpu_map){0};
    map->own = own;
    return (lace_map_suits_lists(map) ? lace_map_list_windows : build_by_taps)(device, map);
}

lace_status lace_cpu_map_table(lace_device *device, const lace_map *map, int32_t *host) {
    lace_map by_taps = *map;
    lace_cpu_map own = {0};
    if (((const lace_cpu_map *)map->own)->windows.first) {
        by_taps.own = &own;
        LACE_TRY(build_by_taps(device, &by_taps));
    }
    lace_walk *walk;
    LACE_TRY(lace_walks_take(device, &by_taps, false, 1, map->coarse->count, &walk));
    lace_walk_table(walk, 0, map->coarse->count, host);
    lace_pool_give(&device->memory, walk);
    return LACE_OK;
}

lace_status lace_cpu_map_pairs(lace_device *device, const lace_map *map, int64_t *pairs) {
    (void)device;
    *pairs = ((const lace_cpu_map *)map->own)->pair_count;
    return LACE_OK;
}
