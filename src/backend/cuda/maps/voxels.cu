/* A detector's voxeliser, with the results of one that takes the points in turn.
 *
 *     join      a hash table gives each point a head, some point of its cell, and each head its
 *               cell's first point
 *     number    a scan over the first points numbers the voxels
 *     enlist    the other points sink into their voxel's rising list of members
 *
 * Which point is a head may differ from run to run. No result does. */
#include "backend/cuda/primitives/scan.cuh"
#include "backend/cuda/slots.cuh"

#include "backend/voxel_work.h"

namespace lace_cuda {
namespace {

constexpr int32_t NONE = -1;

struct voxel_table {
    int32_t *slots;   /* [1 << bits], heads */
    uint32_t *firsts; /* [points], at heads. They follow the slots, and start as all ones too */
    int32_t *heads;   /* [points], NONE outside the grid */
    int32_t *numbers; /* [points], at heads: the voxel */
    int32_t *count;
    int bits;

    __device__ bool is_first(int64_t point) const {
        return heads[point] != NONE && firsts[heads[point]] == point;
    }
};

__device__ int32_t find_head(const lace_voxel_work &work, const voxel_table &table, int32_t point) {
    lace_voxel_cell cell, held;
    if (!lace_voxel_locate(&work, point, &cell)) return NONE;
    for (uint64_t at = lace_voxel_hash(&cell, table.bits);;
         at = (at + 1) & ((uint64_t{1} << table.bits) - 1)) {
        const int32_t head = atomicCAS(&table.slots[at], NONE, point);
        if (head == NONE) return point;
        lace_voxel_locate(&work, head, &held);
        if (lace_voxel_cells_equal(&held, &cell)) return head;
    }
}

__global__ void __launch_bounds__(BLOCK)
    join_kernel(const __grid_constant__ lace_voxel_work work, voxel_table table) {
    await_previous_kernel();
    for (int64_t point = grid_thread(); point < work.points.rows; point += grid_threads()) {
        const int32_t head = table.heads[point] =
            find_head(work, table, static_cast<int32_t>(point));
        if (head != NONE) atomicMin(&table.firsts[head], static_cast<uint32_t>(point));
    }
}

/* Each place keeps the lesser point and passes on the greater. Places only ever fall, so a stale
 * reading can cost an atomic operation but never spare a needed one. */
__device__ void enlist(int32_t *members, int32_t places, int32_t point) {
    for (int32_t i = 1; i < places && point < members[places - 1]; i++)
        if (point < members[i]) point = max(point, atomicMin(&members[i], point));
}

__global__ void __launch_bounds__(BLOCK)
    enlist_kernel(const __grid_constant__ lace_voxel_work work, voxel_table table) {
    await_previous_kernel();
    const int32_t places = work.grid.most_points;
    for (int64_t point = grid_thread(); point < work.points.rows; point += grid_threads()) {
        const int32_t head = table.heads[point];
        const int32_t voxel = work.voxel_of_point[point] =
            head == NONE ? NONE : table.numbers[head];
        if (voxel != NONE && !table.is_first(point))
            enlist(work.members + int64_t{voxel} * places, places, static_cast<int32_t>(point));
    }
}

__global__ void __launch_bounds__(BLOCK)
    average_kernel(const __grid_constant__ lace_voxel_work work, const int32_t *count) {
    await_previous_kernel();
    for (int64_t voxel = grid_thread(); voxel < *count; voxel += grid_threads())
        lace_voxel_average(&work, voxel, static_cast<int32_t>(blockIdx.y));
}

lace_status number_voxels(lace_device *device, const lace_voxel_work &work,
                          const voxel_table &table) {
    const int32_t most = work.grid.most_voxels;
    return scan(
        device, work.points.rows,
        [=] __device__(int64_t point) { return uint32_t{table.is_first(point)}; },
        [=] __device__(int64_t point, int32_t voxel, uint32_t first) {
            if (!first) return;
            table.numbers[table.heads[point]] = voxel < most ? voxel : NONE;
            lace_voxel_cell cell;
            if (voxel < most && lace_voxel_locate(&work, point, &cell))
                lace_voxel_begin(&work, voxel, point, &cell);
        },
        [=] __device__(int32_t total) { *table.count = min(total, most); });
}

} // namespace

lace_status group_points(lace_device *device, const lace_voxel_work *work, int32_t *count) {
    const int64_t points = work->points.rows;
    voxel_table table;
    table.bits = lace_voxel_table_bits(points);
    const int64_t slots = int64_t{1} << table.bits;
    LACE_TAKE(&device->memory, table.slots, slots + 3 * points + 1);
    table.firsts = reinterpret_cast<uint32_t *>(table.slots + slots);
    table.heads = table.slots + slots + points;
    table.numbers = table.heads + points;
    table.count = table.numbers + points;
    LACE_TRY(
        for_each(device, slots + points, [=] __device__(int64_t i) { table.slots[i] = NONE; }));
    LACE_TRY(launch(device, join_kernel, spread_over(device, points), *work, table));
    LACE_TRY(number_voxels(device, *work, table));
    LACE_TRY(launch(device, enlist_kernel, spread_over(device, points), *work, table));
    launch_shape by_feature = spread_over(device, lace_voxel_room(work));
    by_feature.blocks.y = work->feature_count;
    LACE_TRY(launch(device, average_kernel, by_feature, *work, table.count));
    LACE_TRY(download(device, count, table.count, sizeof *count));
    lace_pool_give(&device->memory, table.slots);
    return LACE_OK;
}

} // namespace lace_cuda
