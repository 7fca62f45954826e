/* A detector's voxeliser: each point in turn joins its voxel, or begins one. */
#include "backend/ref/detection.h"

/* An open hash table of each voxel's number plus 1. */
typedef struct voxel_table {
    int32_t *slots;
    int bits;
    lace_voxel_cell *cells;
    int32_t count;
} voxel_table;

/* The slot that holds the cell's voxel, or the empty one where it belongs. */
static int32_t *slot_of(const voxel_table *table, const lace_voxel_cell *cell) {
    uint64_t at = lace_voxel_hash(cell, table->bits);
    while (table->slots[at] && !lace_voxel_cells_equal(&table->cells[table->slots[at] - 1], cell))
        at = (at + 1) & ((UINT64_C(1) << table->bits) - 1);
    return &table->slots[at];
}

/* Gives the point's voxel, or -1. */
static int32_t add_point(const lace_voxel_work *work, voxel_table *table, int32_t point) {
    lace_voxel_cell cell;
    if (!lace_voxel_locate(work, point, &cell)) return -1;
    int32_t *slot = slot_of(table, &cell);
    if (!*slot) {
        if (table->count == work->grid.most_voxels) return -1;
        table->cells[table->count] = cell;
        lace_voxel_begin(work, table->count, point, &cell);
        *slot = ++table->count;
        return *slot - 1;
    }
    int32_t *member = work->members + (int64_t)(*slot - 1) * work->grid.most_points;
    if (member[work->grid.most_points - 1] == LACE_NO_MEMBER) {
        while (*member != LACE_NO_MEMBER) member++;
        *member = point;
    }
    return *slot - 1;
}

lace_status lace_ref_group_points(lace_device *device, const lace_voxel_work *work,
                                  int32_t *count) {
    voxel_table table = {.bits = lace_voxel_table_bits(lace_voxel_room(work))};
    LACE_TAKE(&device->memory, table.slots, INT64_C(1) << table.bits);
    LACE_TAKE(&device->memory, table.cells, lace_voxel_room(work));
    memset(table.slots, 0, sizeof *table.slots << table.bits);
    for (int32_t point = 0; point < work->points.rows; point++)
        work->voxel_of_point[point] = add_point(work, &table, point);
    for (int32_t voxel = 0; voxel < table.count; voxel++)
        for (int32_t feature = 0; feature < work->feature_count; feature++)
            lace_voxel_average(work, voxel, feature);
    *count = table.count;
    lace_pool_give(&device->memory, table.cells);
    lace_pool_give(&device->memory, table.slots);
    return LACE_OK;
}
