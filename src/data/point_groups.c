#include "data/point_groups.h"

#include "backend/sites.h"
#include "base/memory.h"

#include <math.h>
#include <string.h>

/* An open hash table, at most half full, of each voxel's number plus 1. */
typedef struct voxel_table {
    int32_t *slots;
    int bits;
} voxel_table;

static lace_status check(const lace_point_groups *groups) {
    if (groups->dims < 1 || groups->dims > LACE_MAX_DIMS || groups->channels < groups->dims)
        return LACE_FAIL(LACE_ERROR_ARGUMENT,
                         "voxels need 1 to %d dimensions and a channel for each, not %d and %d",
                         LACE_MAX_DIMS, groups->dims, groups->channels);
    for (int axis = 0; axis < groups->dims; axis++)
        if (!(groups->voxel[axis] > 0) || !isfinite(groups->origin[axis]) ||
            groups->extent[axis] < 0)
            return LACE_FAIL(LACE_ERROR_ARGUMENT, "axis %d cannot have %d voxels of %g from %g",
                             axis, groups->extent[axis], (double)groups->voxel[axis],
                             (double)groups->origin[axis]);
    if (groups->rows < 0 || groups->most_voxels < 0 || groups->most_points < 1)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "%lld points cannot go into %d voxels of %d",
                         (long long)groups->rows, groups->most_voxels, groups->most_points);
    if (groups->rows && (!groups->points || !groups->voxel_of_point || !groups->coords ||
                         !groups->counts || !groups->members))
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "lace_point_groups needs all five of its arrays");
    return LACE_OK;
}

/* False for a point outside the range, or one that is not a number. */
static bool locate(const lace_point_groups *groups, const float *point, int32_t *cell) {
    for (int axis = 0; axis < groups->dims; axis++) {
        const float place = (point[axis] - groups->origin[axis]) / groups->voxel[axis];
        if (!(place >= 0 && (double)place < groups->extent[axis])) return false;
        cell[groups->dims - 1 - axis] = (int32_t)place;
    }
    return true;
}

/* The slot that holds the cell's voxel, or the empty one where it belongs. */
static int32_t *slot_of(const lace_point_groups *groups, voxel_table table, const int32_t *cell) {
    const int dims = groups->dims;
    uint64_t hash = 0;
    for (int axis = 0; axis < dims; axis++)
        hash = (hash + (uint64_t)cell[axis]) * 0x9E3779B97F4A7C15ULL;
    for (uint64_t at = hash >> (64 - table.bits);; at = (at + 1) & ((1ULL << table.bits) - 1)) {
        if (!table.slots[at]) return &table.slots[at];
        const int32_t *held = groups->coords + (int64_t)(table.slots[at] - 1) * dims;
        int axis = 0;
        while (axis < dims && held[axis] == cell[axis]) axis++;
        if (axis == dims) return &table.slots[at];
    }
}

/* Gives the point's voxel, or -1. */
static int32_t add_point(lace_point_groups *groups, voxel_table table, const float *point) {
    int32_t cell[LACE_MAX_DIMS] = {0};
    if (!locate(groups, point, cell)) return -1;
    int32_t *slot = slot_of(groups, table, cell);
    const int64_t channels = groups->channels, values = groups->most_points * channels;
    if (!*slot) {
        const int64_t added = groups->count;
        if (added == groups->most_voxels) return -1;
        for (int axis = 0; axis < groups->dims; axis++)
            groups->coords[added * groups->dims + axis] = cell[axis];
        memset(groups->members + added * values, 0, (size_t)values * sizeof(float));
        groups->counts[added] = 0;
        *slot = ++groups->count;
    }
    const int32_t voxel = *slot - 1;
    if (groups->counts[voxel] < groups->most_points)
        memcpy(groups->members + voxel * values + groups->counts[voxel]++ * channels, point,
               (size_t)channels * sizeof(float));
    return voxel;
}

lace_status lace_point_groups_fill(lace_point_groups *groups) {
    groups->count = 0;
    LACE_TRY(check(groups));
    voxel_table table = {.bits = 1};
    while (1LL << table.bits < 2 * LACE_MIN(groups->rows, groups->most_voxels)) table.bits++;
    LACE_NEW(table.slots, 1LL << table.bits);
    for (int64_t row = 0; row < groups->rows; row++)
        groups->voxel_of_point[row] =
            add_point(groups, table, groups->points + row * groups->channels);
    lace_free(table.slots);
    return LACE_OK;
}
