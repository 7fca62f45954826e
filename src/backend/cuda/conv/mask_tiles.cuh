/* The second half of the mask sort: from sorted keys to the tiles' entries, and their schedule. */
#ifndef LACE_BACKEND_CUDA_CONV_MASK_TILES_CUH
#define LACE_BACKEND_CUDA_CONV_MASK_TILES_CUH

#include "backend/cuda/conv/mask_key.cuh"
#include "backend/cuda/maps/columns.cuh"
#include "backend/cuda/primitives/grouped.cuh"
#include "backend/cuda/primitives/radix.cuh"

namespace lace_cuda {

constexpr int32_t REGION_ROWS = MOST_RADIX_KEYS;
constexpr int ROW_SHIFT = 32; /* in a key */

/* One table's sort. */
struct ordering {
    tap_table from; /* with masks of `to.words` */
    column_starts columns;
    const uint64_t *sorted;
    mask_sort to;
    tile_work *tiles;
    int32_t *lines; /* NULL: each tile has room for all taps. Else they are counted here first */
};

/* A block for so many rows of each job that is wanted. */
template <typename Wanted>
lace_status for_rows(lace_device *device, void (*kernel)(job_group<ordering>), unsigned threads,
                     int32_t rows, const ordering *jobs, int32_t count, Wanted wanted) {
    return launch_grouped(device, kernel, threads, count, [&](int32_t i, ordering *job) {
        return wanted(*job = jobs[i]) ? divide_up(job->from.rows, rows) : 0;
    });
}

/* `lines` has a counter for each job. If any is in use, this waits, and takes those jobs' entries.
 */
lace_status tiles_build(lace_device *device, ordering *jobs, int32_t count, int32_t *lines);

} // namespace lace_cuda

#endif
