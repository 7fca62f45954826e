/* Rectangles are cut in two, where few points lie along the cut, until each is small enough. */
#include "data/tiling/tile_plan.h"
#include "base/order.h"

#include <stdlib.h>

typedef struct counted_column {
    lace_cell cell;
    int64_t points;
} counted_column;

typedef struct planner {
    const lace_cell_table *columns;
    const int64_t *points;
    int64_t most_points;
    lace_tile_plan *plan;
} planner;

static int by_x(const void *a, const void *b) {
    return LACE_COMPARE(((const counted_column *)a)->cell.at[0],
                        ((const counted_column *)b)->cell.at[0]);
}

static int by_y(const void *a, const void *b) {
    return LACE_COMPARE(((const counted_column *)a)->cell.at[1],
                        ((const counted_column *)b)->cell.at[1]);
}

static lace_tile tile_around(const planner *work, const counted_column *part, int64_t count) {
    lace_tile tile = {{INT64_MAX, INT64_MAX}, {INT64_MIN, INT64_MIN}};
    for (int64_t i = 0; i < count; i++)
        for (int axis = 0; axis < 2; axis++) {
            tile.low[axis] = LACE_MIN(tile.low[axis], part[i].cell.at[axis]);
            tile.high[axis] = LACE_MAX(tile.high[axis], part[i].cell.at[axis]);
        }
    for (int32_t c = 0; c < work->columns->count; c++)
        if (lace_tile_holds(&tile, work->columns->cells[c], 1)) tile.points += work->points[c];
    return tile;
}

/* The points on both sides of a cut are computed twice. Of the cuts that leave each side a third
 * of the points this finds the cheapest, or else the most even one. `part` is sorted. */
static int64_t choose_cut(const counted_column *part, int64_t count, int axis) {
    int64_t total = 0, before = 0, last_line = 0, best = 0, best_cost = INT64_MAX;
    for (int64_t i = 0; i < count; i++) total += part[i].points;
    for (int64_t start = 0, end = 0; start < count; start = end) {
        int64_t line = 0;
        for (; end < count && part[end].cell.at[axis] == part[start].cell.at[axis]; end++)
            line += part[end].points;
        const int64_t unevenness = llabs(total - 2 * before);
        const int64_t cost = 3 * unevenness <= total ? last_line + line : total + unevenness;
        if (start > 0 && cost < best_cost) {
            best = start;
            best_cost = cost;
        }
        before += line;
        last_line = line;
    }
    return best;
}

static lace_status divide(planner *work, counted_column *part, int64_t count) {
    const lace_tile tile = tile_around(work, part, count);
    lace_tile_plan *plan = work->plan;
    if (tile.points <= work->most_points) {
        LACE_RESERVE(plan->tiles, plan->capacity, plan->count + 1);
        plan->tiles[plan->count++] = tile;
        return LACE_OK;
    }
    const int axis = tile.high[1] - tile.low[1] > tile.high[0] - tile.low[0];
    qsort(part, (size_t)count, sizeof *part, axis ? by_y : by_x);
    const int64_t cut = choose_cut(part, count, axis);
    LACE_TRY(divide(work, part, cut));
    return divide(work, part + cut, count - cut);
}

static int64_t points_around(const planner *work, lace_cell column) {
    int64_t sum = 0;
    for (int which = 0; which < LACE_COLUMNS_AROUND; which++) {
        const int32_t near = lace_cell_find(work->columns, lace_column_near(column, which));
        if (near >= 0) sum += work->points[near];
    }
    return sum;
}

lace_status lace_tile_plan_make(const lace_cell_table *columns, const int64_t *points,
                                int64_t most_points, lace_pool *scratch, lace_tile_plan *plan) {
    if (columns->count == 0) return LACE_OK;
    planner work = {columns, points, most_points, plan};
    counted_column *all;
    LACE_TAKE(scratch, all, columns->count);
    for (int32_t c = 0; c < columns->count; c++) {
        all[c] = (counted_column){columns->cells[c], points[c]};
        /* The densest place needs this much anyway, and so every single column fits. */
        const int64_t least = points_around(&work, columns->cells[c]);
        work.most_points = LACE_MAX(work.most_points, least);
    }
    return divide(&work, all, columns->count);
}
