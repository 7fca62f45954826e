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
    int32_t ring;
    int64_t most_points;
    lace_tile_plan *plan;
} planner;

static const lace_column_counts *counts_of(const lace_cell_table *columns, int32_t number) {
    return (const lace_column_counts *)((char *)columns->items + number * columns->item_bytes);
}

static int64_t side_of(const lace_tile *tile, int axis) {
    return tile->high[axis] - tile->low[axis] + 1;
}

/* It goes over the rectangle or over the table, whichever is smaller. */
int32_t lace_tile_next_column(const lace_tile *tile, const lace_cell_table *columns,
                              int64_t *step) {
    const int64_t ring = tile->ring, depth = side_of(tile, 1) + 2 * ring;
    int64_t area;
    if (!lace_multiply(side_of(tile, 0) + 2 * ring, depth, &area) || area > columns->count) {
        while (*step < columns->count)
            if (lace_tile_holds(tile, columns->cells[(*step)++], tile->ring))
                return (int32_t)*step - 1;
        return -1;
    }
    int32_t number = -1;
    for (; number < 0 && *step < area; ++*step)
        number = lace_cell_find(columns, (lace_cell){{tile->low[0] - ring + *step / depth,
                                                      tile->low[1] - ring + *step % depth}});
    return number;
}

static int by_x(const void *a, const void *b) {
    return LACE_COMPARE(((const counted_column *)a)->cell.at[0],
                        ((const counted_column *)b)->cell.at[0]);
}

static int by_y(const void *a, const void *b) {
    return LACE_COMPARE(((const counted_column *)a)->cell.at[1],
                        ((const counted_column *)b)->cell.at[1]);
}

static lace_tile tile_around(const planner *work, const counted_column *part, int64_t count) {
    lace_tile tile = {{INT64_MAX, INT64_MAX}, {INT64_MIN, INT64_MIN}, work->ring};
    for (int64_t i = 0; i < count; i++)
        for (int axis = 0; axis < 2; axis++) {
            tile.low[axis] = LACE_MIN(tile.low[axis], part[i].cell.at[axis]);
            tile.high[axis] = LACE_MAX(tile.high[axis], part[i].cell.at[axis]);
        }
    int64_t step = 0;
    for (int32_t c; (c = lace_tile_next_column(&tile, work->columns, &step)) >= 0;)
        tile.points += counts_of(work->columns, c)->points;
    return tile;
}

/* Halving a side that is three tiles long would make four, each with more ring than it needs. */
static double share_to_cut_off(const planner *work, int64_t side, double points_per_column) {
    const double fitting = floor(sqrt((double)work->most_points / points_per_column));
    const double tiles = fmax(ceil((double)side / fmax(fitting - 2 * work->ring, 1)), 2);
    return floor(tiles / 2) / tiles;
}

/* The points within a ring of a cut are computed twice. `part` is sorted along the axis. */
static int64_t choose_cut(const planner *work, const counted_column *part, int64_t count,
                          int axis) {
    int64_t total = 0, before = 0, near = 0, best = 0;
    for (int64_t i = 0; i < count; i++) total += part[i].points;
    const int64_t side = part[count - 1].cell.at[axis] - part[0].cell.at[axis] + 1;
    const double aim = (double)total * share_to_cut_off(work, side, (double)total / (double)count);
    double best_cost = INFINITY;
    for (int64_t cut = 1, first = 0, end = 0; cut < count; cut++) {
        const int64_t left = part[cut - 1].cell.at[axis], right = part[cut].cell.at[axis];
        before += part[cut - 1].points;
        if (left == right) continue;
        for (; end < count && part[end].cell.at[axis] <= left + work->ring; end++)
            near += part[end].points;
        for (; part[first].cell.at[axis] < right - work->ring; first++) near -= part[first].points;
        const double cost = (double)near / 2 + fabs((double)before - aim);
        if (cost < best_cost) {
            best = cut;
            best_cost = cost;
        }
    }
    return best;
}

/* NOLINTNEXTLINE(misc-no-recursion): each level takes a share of the points away */
static lace_status divide(planner *work, counted_column *part, int64_t count) {
    const lace_tile tile = tile_around(work, part, count);
    const int axis = side_of(&tile, 1) > side_of(&tile, 0);
    lace_tile_plan *plan = work->plan;
    if (tile.points <= work->most_points || side_of(&tile, axis) <= LACE_MAX(work->ring, 1)) {
        LACE_RESERVE(plan->tiles, plan->capacity, plan->count + 1);
        plan->tiles[plan->count++] = tile;
        plan->largest = LACE_MAX(plan->largest, tile.points);
        return LACE_OK;
    }
    qsort(part, (size_t)count, sizeof *part, axis ? by_y : by_x);
    const int64_t cut = choose_cut(work, part, count, axis);
    LACE_TRY(divide(work, part, cut));
    return divide(work, part + cut, count - cut);
}

lace_status lace_tile_plan_make(const lace_cell_table *columns, int32_t ring, int64_t most_points,
                                lace_tile_plan *plan) {
    counted_column *wanted;
    int64_t count = 0;
    LACE_NEW(wanted, columns->count);
    for (int32_t c = 0; c < columns->count; c++)
        if (counts_of(columns, c)->wanted)
            wanted[count++] = (counted_column){columns->cells[c], counts_of(columns, c)->points};
    const lace_status status =
        count ? divide(&(planner){columns, ring, most_points, plan}, wanted, count) : LACE_OK;
    lace_free(wanted);
    return status;
}
