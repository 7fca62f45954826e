/* Numbers the distinct cells of a grid in the order in which they are first seen. */
#ifndef LACE_DATA_ENCODERS_CELL_TABLE_H
#define LACE_DATA_ENCODERS_CELL_TABLE_H

#include "base/pool.h"

#include <math.h>

typedef struct lace_cell {
    int64_t at[3];
} lace_cell;

/* Start from {pool, item_bytes}. Each cell has an item, zeroed at first; adding may move them. */
typedef struct lace_cell_table {
    lace_pool *pool;
    size_t item_bytes;
    int32_t count, capacity;
    lace_cell *cells;
    void *items;
    int32_t *slots; /* [2 * capacity], numbers or -1 */
} lace_cell_table;

/* The cell's number, or -1. */
int32_t lace_cell_find(const lace_cell_table *table, lace_cell cell);
/* Finds the cell, adding it if it is new. */
lace_status lace_cell_add(lace_cell_table *table, lace_cell cell, int32_t *number);

/* The upright column of this width that holds a point. Absurdly distant points share one. */
static inline lace_cell lace_column_of(const double *point, double width) {
    const double limit = 0x1p60;
    lace_cell cell = {{0}};
    for (int axis = 0; axis < 2; axis++) {
        const double place = floor(point[axis] / width);
        cell.at[axis] = (int64_t)(fabs(place) < limit ? place : limit);
    }
    return cell;
}

/* Column `which` of the 9 that surround and include this one. */
enum { LACE_COLUMNS_AROUND = 9 };
static inline lace_cell lace_column_near(lace_cell column, int which) {
    return (lace_cell){{column.at[0] + which / 3 - 1, column.at[1] + which % 3 - 1}};
}

#endif
