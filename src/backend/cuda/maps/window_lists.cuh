/* Building the map of a pool whose windows are mostly empty. */
#ifndef LACE_BACKEND_CUDA_MAPS_WINDOW_LISTS_CUH
#define LACE_BACKEND_CUDA_MAPS_WINDOW_LISTS_CUH

#include "backend/cuda/maps/map.cuh"

namespace lace_cuda {

/* Fills in `lists` and `readers` of a storage that has its shape. */
lace_status window_lists_build(lace_device *device, const lace_map *map, map_storage &own);

} // namespace lace_cuda

#endif
