/* What convolutions derive from a map, where it is large enough to repay the work. */
#ifndef LACE_BACKEND_CUDA_CONV_CONV_LAYOUTS_CUH
#define LACE_BACKEND_CUDA_CONV_CONV_LAYOUTS_CUH

#include "backend/cuda/conv/conv_sizes.cuh"
#include "backend/cuda/maps/map.cuh"

namespace lace_cuda {

constexpr int TILE_ROWS = 128;
static_assert(TABLE_ROWS % TILE_ROWS == 0);

/* A mask has a bit for each bundle of neighbouring taps, in one word or else in this many. A bundle
 * is one tap, unless there are more taps than bits. */
constexpr int WIDE_MASK_WORDS = 4;
constexpr int MOST_BUNDLES = WIDE_MASK_WORDS * MASK_TAPS;

/* A tile, and the taps of the bundles that any of its rows use: at least one. */
struct alignas(16) tile_work {
    int32_t tile, taps;
    uint32_t bundles; /* the first word of its mask */
    int32_t first_line;
};

/* A table with its rows sorted by the taps that they use, so that a tile can skip most taps.
 *
 *   entries:  | tile 7: tap 4, tap 13, tap 22 | tile 2: tap 13 | ...    a line of TILE_ROWS each */
struct mask_sort {
    int32_t *rows; /* the row at each position, padded to whole tiles; NULL if not built */
    int32_t *entries;
    int32_t bundle_taps, words;
    uint32_t *wide_masks; /* [tiles, WIDE_MASK_WORDS], if there are so many */
    /* The tiles, in an order that gives blocks even shares when it is dealt back and forth. */
    tile_work *schedule;

    __device__ int32_t *line(int32_t index) const { return entries + int64_t{index} * TILE_ROWS; }
};

struct alignas(8) row_pair {
    int32_t fine, coarse;
};

/* Each tap's pairs of rows, by rising coarse row. */
struct pair_lists {
    const row_pair *pairs; /* [lists, capacity]; NULL if not built */
    const int32_t *counts; /* [lists] */
    int64_t capacity;
    /* Under a symmetric window, tap `taps - 1 - t` has no list: it is tap t's, each pair swapped.
     */
    int32_t lists;
};

struct conv_layouts {
    mask_sort reads;
    mask_sort readers; /* never built for a symmetric window, where `reads` serves */
    pair_lists pairs;
};

} // namespace lace_cuda

#endif
