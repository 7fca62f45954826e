/* Grouping the columns of a cloud into tiles. */
#ifndef LACE_DATA_TILING_TILE_PLAN_H
#define LACE_DATA_TILING_TILE_PLAN_H

#include "data/encoders/cell_table.h"

/* A rectangle of columns, both ends included, and a ring of so many more around it. */
typedef struct lace_tile {
    int64_t low[2], high[2];
    int32_t ring;
    int64_t points; /* with those of the ring */
} lace_tile;

/* Start from {0}, and release `tiles` with lace_free. */
typedef struct lace_tile_plan {
    lace_tile *tiles;
    int64_t count, capacity;
    int64_t largest; /* of the tiles' points */
} lace_tile_plan;

/* What the item of each column begins with. */
typedef struct lace_column_counts {
    int64_t points;
    int64_t wanted; /* the others are there only to be seen from these */
} lace_column_counts;

/* Whether the column is in the tile, or within `ring` columns of it. */
static inline bool lace_tile_holds(const lace_tile *tile, lace_cell column, int32_t ring) {
    return column.at[0] >= tile->low[0] - ring && column.at[0] <= tile->high[0] + ring &&
           column.at[1] >= tile->low[1] - ring && column.at[1] <= tile->high[1] + ring;
}

/* Gives the next column of the tile or its ring, or -1. Start `*step` at 0. */
int32_t lace_tile_next_column(const lace_tile *tile, const lace_cell_table *columns, int64_t *step);

/* Covers each column with wanted points once. A tile has more than `most_points` only if it is no
 * wider than its ring. */
lace_status lace_tile_plan_make(const lace_cell_table *columns, int32_t ring, int64_t most_points,
                                lace_tile_plan *plan);

#endif
