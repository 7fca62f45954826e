/* What geometry works on: fields, site sets, windows and kernel maps. */
#ifndef LACE_BACKEND_SITES_H
#define LACE_BACKEND_SITES_H

#include <stdbool.h>
#include <stdint.h>

enum { LACE_MAX_DIMS = 4 };

/* Coordinates lie in [0, size) if `bounded`, else anywhere in int32. */
typedef struct lace_field {
    int32_t dims;
    bool bounded;
    int32_t size[LACE_MAX_DIMS];
} lace_field;

/* The active sites of a batch. On every back end the rows are in lexicographic order of
 * (sample, coordinates), and there are fewer than 2^31 - 1. */
typedef struct lace_sites {
    lace_field field;
    int32_t samples;
    int64_t count; /* may be LACE_COUNT_PENDING until sites_settle */
    bool full;     /* all of a bounded field: made without the back end, so `own` is NULL */
    void *own;     /* the back end's storage */
} lace_sites;

enum { LACE_COUNT_PENDING = -1 };

/* How the caller's rows fall on sites. The arrays are on the device. */
typedef struct lace_merge {
    int64_t rows;
    const int32_t *site_of_row; /* [rows] */
    const int32_t *first;       /* [sites + 1], positions in `members` */
    const int32_t *members;     /* [rows], each site's rows in rising order */
    bool in_order;              /* row i is known to be site i, and the only one there */
} lace_merge;

/* At kernel position k, coarse site j reads fine site j * stride - padding + k * dilation.
 * Taps are the kernel positions, last axis fastest. */
typedef struct lace_window {
    int32_t dims;
    int32_t kernel[LACE_MAX_DIMS], stride[LACE_MAX_DIMS];
    int32_t padding[LACE_MAX_DIMS], dilation[LACE_MAX_DIMS];
    bool simplex;     /* only positions that sum to less than kernel[0] are taps */
    bool submanifold; /* stride 1, one site set on both sides; beyond the field is ABSENT */
    bool ground;      /* absent sites hold a background row, and so differ from padding */
    int32_t min_active;
    /* Fractional pooling, if not NULL: j reads region_start[axis][j] + k, and positions from
     * region_end[axis][j] on are OUTSIDE. Neither falls with j, but neighbours may share a start;
     * `kernel` is the widest region.
     * Host arrays as long as the coarse field, alive as long as the map. */
    const int32_t *region_start[LACE_MAX_DIMS], *region_end[LACE_MAX_DIMS];
    /* If `listed` is not 0, the taps are just these [listed, dims] distinct positions, in this
     * order. On the host, and never with a simplex, a ground or regions. */
    int32_t listed;
    const int32_t *positions;
} lace_window;

/* What a tap reads, where it is not a row. Without `ground` both are reported as ABSENT. */
enum {
    LACE_TAP_ABSENT = -1, /* an inactive site: the background */
    LACE_TAP_OUTSIDE = -2 /* padding, or past a region's end: nothing */
};

/* What a map will be asked to do, so that only the layouts needed are built. */
enum {
    LACE_USE_CONV = 1,      /* convolve fine to coarse */
    LACE_USE_TRANSPOSE = 2, /* convolve coarse to fine */
    LACE_USE_POOL = 4,
    LACE_USE_BACKWARD = 8 /* the gradients of each of those */
};

/* Which fine row each coarse row reads at each tap. Immutable once built. */
typedef struct lace_map {
    const lace_sites *fine, *coarse;
    lace_window window;
    int32_t taps;
    unsigned uses;
    int32_t widest; /* the most channels of any layer that uses it: how much work it deserves */
    void *own;      /* the back end's storage */
    /* Only for convolutions off the host, and alike on both sides of a submanifold window. If not
     * NULL, matrices on that side have the rows that this merges, which are one for each site. */
    const lace_merge *fine_rows, *coarse_rows;
    /* Nothing will use it but convolutions without groups, so it need keep only what they read. */
    bool only_products;
} lace_map;

/* The number of sites in a bounded field, or INT64_MAX if there are more. */
int64_t lace_field_volume(const lace_field *field);
bool lace_field_equal(const lace_field *a, const lace_field *b);

int32_t lace_window_taps(const lace_window *window);
/* Writes each tap's kernel position, as [taps, LACE_MAX_DIMS] with unused axes 0. */
void lace_window_positions(const lace_window *window, int32_t *positions);
/* The listed tap at a position, or -1. */
int32_t lace_window_find_listed(const lace_window *window, const int32_t *position);
/* Whether it is submanifold and tap t has the opposite offset to tap `taps - 1 - t`. */
bool lace_window_is_symmetric(const lace_window *window);

/* Whether only pools use a map, and so few of its taps read a site that it is cheaper to list each
 * window's sites than to look at every tap. */
bool lace_map_suits_lists(const lace_map *map);

#endif
