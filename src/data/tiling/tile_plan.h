/* Grouping the columns of a cloud into tiles. */
#ifndef LACE_DATA_TILING_TILE_PLAN_H
#define LACE_DATA_TILING_TILE_PLAN_H

#include "data/encoders/cell_table.h"

/* A rectangle of columns, both ends included. */
typedef struct lace_tile {
    int64_t low[2], high[2];
    int64_t points; /* with those of the ring around it */
} lace_tile;

/* Start from {0}, and release `tiles` with lace_free. */
typedef struct lace_tile_plan {
    lace_tile *tiles;
    int64_t count, capacity;
} lace_tile_plan;

/* Whether the column is in the tile, or within `ring` columns of it. */
static inline bool lace_tile_holds(const lace_tile *tile, lace_cell column, int ring) {
    return column.at[0] >= tile->low[0] - ring && column.at[0] <= tile->high[0] + ring &&
           column.at[1] >= tile->low[1] - ring && column.at[1] <= tile->high[1] + ring;
}

/* `points` has a count for each of the columns. */
lace_status lace_tile_plan_make(const lace_cell_table *columns, const int64_t *points,
                                int64_t most_points, lace_pool *scratch, lace_tile_plan *plan);

#endif
