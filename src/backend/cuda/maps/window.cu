#include "backend/cuda/maps/window.cuh"
#include "backend/cuda/slots.cuh"

namespace lace_cuda {
namespace {

/* The most regions that hold one coordinate: some region's start is such a coordinate. */
int32_t most_overlapping(const int2 *regions, int32_t count) {
    int32_t most = 1;
    for (int32_t last = 0, first = 0; last < count; last++) {
        while (first < last && regions[first].y <= regions[last].x) first++;
        most = LACE_MAX(most, last - first + 1);
    }
    return most;
}

/* All axes' regions travel in one upload. */
lace_status attach_regions(lace_device *device, const lace_window &from, const lace_field &coarse,
                           window *made) {
    int64_t total = 0;
    for (int dim = 0; dim < from.dims; dim++) total += coarse.size[dim];
    int2 *host;
    int2 *regions;
    LACE_TAKE(&device->host, host, total);
    LACE_TAKE(&device->memory, regions, total);
    int64_t first = 0;
    for (int dim = 0; dim < from.dims; dim++) {
        if (!from.region_start[dim]) continue;
        window_axis &axis = made->axes[AXES - from.dims + dim];
        for (int32_t j = 0; j < coarse.size[dim]; j++) {
            const int32_t start = from.region_start[dim][j];
            host[first + j] = {start, LACE_MIN(from.region_end[dim][j], start + axis.kernel)};
        }
        axis.regions = regions + first;
        axis.region_count = coarse.size[dim];
        axis.readers = most_overlapping(host + first, coarse.size[dim]);
        first += coarse.size[dim];
    }
    LACE_TRY(upload(device, regions, host, first * sizeof *host));
    lace_pool_give(&device->host, host);
    return LACE_OK;
}

lace_status attach_positions(lace_device *device, const lace_window &from, window *made) {
    position *host;
    position *positions;
    LACE_TAKE(&device->host, host, from.listed);
    LACE_TAKE(&device->memory, positions, from.listed);
    for (int32_t tap = 0; tap < from.listed; tap++) {
        host[tap] = {};
        for (int dim = 0; dim < from.dims; dim++)
            host[tap].at[AXES - from.dims + dim] = from.positions[tap * from.dims + dim];
    }
    made->positions = positions;
    LACE_TRY(upload(device, positions, host, from.listed * sizeof *host));
    lace_pool_give(&device->host, host);
    return LACE_OK;
}

} // namespace

box box_of(const lace_field &field) {
    box result = {};
    for (int dim = 0; dim < field.dims; dim++) {
        const int axis = AXES - field.dims + dim;
        result.low[axis] = field.bounded ? 0 : INT32_MIN;
        result.high[axis] = field.bounded ? field.size[dim] - 1 : INT32_MAX;
    }
    return result;
}

lace_status window_make(lace_device *device, const lace_window &from, const lace_field &fine,
                        const lace_field &coarse, window *made) {
    for (window_axis &axis : made->axes) axis = {1, 1, 0, 1, nullptr, 0, 1};
    for (int dim = 0; dim < from.dims; dim++) {
        window_axis &axis = made->axes[AXES - from.dims + dim];
        axis.kernel = axis.readers = from.kernel[dim];
        axis.stride = from.stride[dim];
        axis.padding = from.padding[dim];
        axis.dilation = from.dilation[dim];
    }
    made->fine = box_of(fine);
    made->coarse = box_of(coarse);
    made->sum_limit = from.simplex ? from.kernel[0] : INT32_MAX;
    made->beyond = from.ground && !from.submanifold ? LACE_TAP_OUTSIDE : LACE_TAP_ABSENT;
    made->positions = nullptr;
    made->listed = from.listed;
    if (from.listed) return attach_positions(device, from, made);
    return from.region_start[0] ? attach_regions(device, from, coarse, made) : LACE_OK;
}

} // namespace lace_cuda
