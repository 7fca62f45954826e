/* The slots that build kernel maps and report on them. */
#ifndef LACE_BACKEND_CPU_MAPS_MAP_BUILD_H
#define LACE_BACKEND_CPU_MAPS_MAP_BUILD_H

#include "backend/cpu/table.h"

lace_status lace_cpu_map_build(lace_device *device, lace_map *map);
lace_status lace_cpu_map_table(lace_device *device, const lace_map *map, int32_t *host);
lace_status lace_cpu_map_pairs(lace_device *device, const lace_map *map, int64_t *pairs);

#endif
