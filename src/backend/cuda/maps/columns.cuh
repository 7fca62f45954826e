/* The tables of plain windows, the commonest. A column is the taps that differ only along the last
 * axis. The sites in it are consecutive, so one search finds them all. Under a small submanifold
 * window, a row's mask and the first site of each column can stand in for its entries:
 *
 *   starts:  [row][8 columns]   one sector of memory, without the column of the row itself */
#ifndef LACE_BACKEND_CUDA_MAPS_COLUMNS_CUH
#define LACE_BACKEND_CUDA_MAPS_COLUMNS_CUH

#include "backend/cuda/maps/map.cuh"

namespace lace_cuda {

constexpr int OUTER_COLUMNS = 8;
constexpr int USUAL_DEPTH = 3; /* of a column */

struct alignas(sizeof(int4)) row_starts {
    int32_t of[OUTER_COLUMNS];
};

/* Of a symmetric window whose columns have the usual depth. */
struct column_starts {
    row_starts *rows; /* NULL if they were not kept */
    int32_t own;      /* the column of the row itself, which is its middle tap */
    row_numbers numbers{nullptr};

    __device__ int32_t own_start(int32_t row, uint32_t mask) const {
        return numbers.site(row) - static_cast<int32_t>(mask >> own * USUAL_DEPTH & 1);
    }

    /* The site that a row reads at a tap of its mask. */
    __device__ int32_t site(int32_t tap, int32_t row, uint32_t mask) const {
        const int32_t column = tap / USUAL_DEPTH;
        const uint32_t before = (1U << tap) - (1U << column * USUAL_DEPTH);
        return __popc(mask & before) +
               (column == own ? own_start(row, mask) : rows[row].of[column - (column > own)]);
    }

    /* Writes a row's entries at the `wanted` taps, each `pitch` after the one before. */
    __device__ void expand(int32_t row, uint32_t mask, const row_starts &starts, uint32_t wanted,
                           int32_t *entries, int64_t pitch) const {
        const int32_t own_first = mask ? own_start(row, mask) : 0;
#pragma unroll
        for (int column = 0; column <= OUTER_COLUMNS; column++) {
            const int tap = column * USUAL_DEPTH;
            if (!(wanted >> tap & ((1U << USUAL_DEPTH) - 1))) continue;
            int32_t next = column < own   ? starts.of[LACE_MIN(column, OUTER_COLUMNS - 1)]
                           : column > own ? starts.of[LACE_MAX(column - 1, 0)]
                                          : own_first;
            int32_t found[USUAL_DEPTH];
#pragma unroll
            for (int k = 0; k < USUAL_DEPTH; k++)
                found[k] = mask >> (tap + k) & 1 ? next++ : LACE_TAP_ABSENT;
            if (numbers.row_of_site)
                for (int32_t &entry : found) entry = numbers.row(entry);
#pragma unroll
            for (int k = 0; k < USUAL_DEPTH; k++) {
                if (!(wanted >> (tap + k) & 1)) continue;
                *entries = found[k];
                entries += pitch;
            }
        }
    }
};

/* A map that is being built. */
struct map_job {
    lace_map *map;
    bool by_columns;       /* search_columns fills its tables; `reads` may then lack entries */
    column_starts columns; /* of `reads` */
};

bool suits_columns(const lace_map &map);
/* Whether such a map can have column_starts. It must if its coarse rows are renumbered. */
bool columns_fit(const lace_map &map);
lace_status column_starts_take(lace_device *device, const lace_map &map, column_starts *columns);

lace_status search_columns(lace_device *device, const map_job *jobs, int32_t count);

} // namespace lace_cuda

#endif
