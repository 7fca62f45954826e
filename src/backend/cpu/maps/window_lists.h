/* Finding each window's sites, for a pool whose windows are mostly empty. */
#ifndef LACE_BACKEND_CPU_MAPS_WINDOW_LISTS_H
#define LACE_BACKEND_CPU_MAPS_WINDOW_LISTS_H

#include "backend/cpu/maps/map.h"

/* Fills in `windows` and `pair_count` of a map's `own`. */
lace_status lace_map_list_windows(lace_device *device, const lace_map *map);

#endif
