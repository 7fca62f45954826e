/* What a device keeps between geometry calls. */
#ifndef LACE_BACKEND_CUDA_MAPS_GEOMETRY_STATE_CUH
#define LACE_BACKEND_CUDA_MAPS_GEOMETRY_STATE_CUH

#include "backend/cuda/maps/window.cuh"

namespace lace_cuda {

constexpr int BITMAP_BITS = 27;    /* the longest keys that are collected in a bitmap */
constexpr int SCAN_BLOCKS = 1024;  /* the most blocks of a scan */
constexpr int SURVEY_BLOCKS = 256; /* the most blocks that survey coordinates */
constexpr int MOST_PENDING = 64;

/* What one block found in its share of the caller's coordinates. */
struct survey {
    box bounds;
    int32_t first_sample, last_sample;
    int32_t order; /* the largest comparison of a row with the next: negative if all rise */
};

/* Host memory that kernels write to, so that reading a result takes a wait and no copy. */
struct geometry_results {
    int32_t counts[MOST_PENDING];
    survey surveys[SURVEY_BLOCKS];
};

struct pending_count {
    lace_sites *sites;
    const void *own;
};

struct geometry_state {
    uint32_t *bitmap;       /* all 0 between calls */
    uint64_t *scan_totals;  /* each block's, beside the number of the scan that wrote it */
    unsigned *scan_tickets; /* 0 between scans */
    uint32_t scans;
    geometry_results *results;
    pending_count pending[MOST_PENDING];
    int pending_total;
};

lace_status geometry_state_of(lace_device *device, geometry_state **state);

/* Leaves the count of `sites` pending. A kernel must write it to `*result`. */
lace_status count_later(lace_device *device, lace_sites *sites, int32_t **result);

} // namespace lace_cuda

#endif
