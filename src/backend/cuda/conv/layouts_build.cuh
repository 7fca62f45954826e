/* Building the layouts of conv_layouts.cuh, for many maps in the same launches. */
#ifndef LACE_BACKEND_CUDA_CONV_LAYOUTS_BUILD_CUH
#define LACE_BACKEND_CUDA_CONV_LAYOUTS_BUILD_CUH

#include "backend/cuda/conv/conv_layouts.cuh"
#include "backend/cuda/maps/columns.cuh"

namespace lace_cuda {

/* What a map gets. */
struct layout_choice {
    bool sorted_reads, sorted_readers, pairs;
    bool plain_reads, plain_readers; /* the unsorted tables are still needed */
};

/* Once the sizes of the map's tables are set. */
layout_choice choose_layouts(const lace_map &map);

/* From so many entries, training waits for a count that tells how much memory they need. */
inline int64_t entries_worth_a_wait(const lace_device *device) {
    constexpr int64_t PER_PROCESSOR = 16000;
    return PER_PROCESSOR * queue_of(device).processors;
}

struct order_request {
    const lace_map *map;
    tap_table table;       /* one of the map's */
    column_starts columns; /* if it has rows, they stand in for the table's entries */
    mask_sort *order;
};

lace_status mask_sorts_build(lace_device *device, const order_request *requests, int32_t count);

/* For those of the maps that get them. */
lace_status pair_lists_build(lace_device *device, const map_job *jobs, int32_t count);

/* The last step of maps_build. */
lace_status conv_layouts_build(lace_device *device, const map_job *jobs, int32_t count);

} // namespace lace_cuda

#endif
