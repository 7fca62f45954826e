/* Where each sample's sites lie, and the space-filling curves that put them in a line. */
#ifndef LACE_BACKEND_CURVES_H
#define LACE_BACKEND_CURVES_H

#include "backend/sites.h"
#include "base/portable.h"

/* A sample's rows, and the box around them. It is all zeros on unused axes and without sites. */
typedef struct lace_extent {
    int32_t first, end;
    int32_t least[LACE_MAX_DIMS], most[LACE_MAX_DIMS];
} lace_extent;

/* A site set, written out on the device. */
struct lace_layout {
    const int32_t *coords; /* [rows, 1 + dims] */
    int64_t rows;
    int32_t dims, samples;
    lace_extent *extents; /* [samples] */
};

/* Cells are counted from the least corner of the sample's box. */
LACE_INLINE void lace_cell_of(const struct lace_layout *layout, int32_t width, int64_t row,
                              int32_t *cells) {
    const int32_t *site = layout->coords + row * (1 + layout->dims);
    int32_t *cell = cells + row * (1 + layout->dims);
    cell[0] = site[0];
    for (int axis = 0; axis < layout->dims; axis++) {
        const uint32_t least = (uint32_t)layout->extents[site[0]].least[axis];
        cell[1 + axis] = (int32_t)(((uint32_t)site[1 + axis] - least) / (uint32_t)width);
    }
}

/* A transposed curve has its first two axes exchanged. */
typedef enum lace_curve_kind {
    LACE_CURVE_Z,
    LACE_CURVE_Z_TRANSPOSED,
    LACE_CURVE_HILBERT,
    LACE_CURVE_HILBERT_TRANSPOSED
} lace_curve_kind;

/* Each sample's curve fills a cube of 2^depth sites a side, which starts at lace_cube_start. */
struct lace_curve {
    struct lace_layout layout;
    lace_curve_kind kind;
    const int32_t *depths; /* [samples], at most 32 */
    int32_t code_bits;     /* dims times the greatest depth */
    int32_t key_bits;      /* with those of a sample's number: under 64 */
};

LACE_INLINE int32_t lace_cube_start(const lace_extent *extent, int axis) {
    return extent->least[axis] < 0 ? extent->least[axis] : 0;
}

/* Undoes the turns and mirrorings of Hilbert's curve, from the coarsest level down, after which
 * the interleaved bits are the Gray code of the position (Skilling, 2004). */
LACE_INLINE void lace_hilbert_unturn(uint32_t *at, int32_t dims, int32_t depth) {
    for (int32_t level = depth - 1; level > 0; level--) {
        const uint32_t finer = (1U << level) - 1;
        for (int axis = 0; axis < dims; axis++) {
            const bool far = at[axis] >> level & 1;
            const uint32_t exchanged = far ? 0 : (at[0] ^ at[axis]) & finer;
            at[axis] ^= exchanged;
            at[0] ^= far ? finer : exchanged;
        }
    }
}

/* A row's sample, and then its position along the curve. No two rows have the same. */
LACE_INLINE uint64_t lace_curve_key(const struct lace_curve *curve, int64_t row) {
    const int32_t dims = curve->layout.dims, *site = curve->layout.coords + row * (1 + dims);
    const int32_t depth = curve->depths[site[0]];
    const bool hilbert = curve->kind >= LACE_CURVE_HILBERT;
    const bool transposed = dims > 1 && curve->kind % 2 == 1;
    uint32_t at[LACE_MAX_DIMS] = {0};
    for (int axis = 0; axis < dims; axis++)
        at[transposed && axis < 2 ? 1 - axis : axis] =
            (uint32_t)site[1 + axis] -
            (uint32_t)lace_cube_start(curve->layout.extents + site[0], axis);
    if (hilbert) lace_hilbert_unturn(at, dims, depth);
    uint64_t code = 0;
    for (int32_t level = depth - 1; level >= 0; level--)
        for (int axis = 0; axis < dims; axis++) code = code << 1 | (at[axis] >> level & 1);
    for (int shift = 1; hilbert && shift < 64; shift *= 2) code ^= code >> shift;
    return (uint64_t)site[0] << curve->code_bits | code;
}

#endif
