/* Finding each tap's pairs of rows. */
#ifndef LACE_BACKEND_CPU_MAPS_MAP_LISTS_H
#define LACE_BACKEND_CPU_MAPS_MAP_LISTS_H

#include "backend/cpu/maps/map.h"

/* Fills in the lists of a map whose `own` has its positions. */
lace_status lace_map_list_pairs(lace_device *device, const lace_map *map);

#endif
