/* Interpolation between points and sites. Each row of y gathers its terms, so nothing is added
 * atomically. */
#include "backend/cuda/maps/site_set.cuh"
#include "backend/cuda/primitives/values.cuh"
#include "backend/cuda/slots.cuh"

extern "C" {
#include "backend/corners.h"
}

namespace lace_cuda {
namespace {

template <typename Pack>
__global__ void __launch_bounds__(BLOCK) blend_kernel(const __grid_constant__ lace_blend job) {
    await_previous_kernel();
    const int64_t packs = job.y.channels / Pack::width;
    for (int64_t i = grid_thread(); i < job.y.rows * packs; i += grid_threads()) {
        const int64_t row = i / packs;
        const int64_t end = lace_blend_first(&job, row + 1);
        Pack sum = {};
        for (int64_t term = lace_blend_first(&job, row); term < end; term++) {
            int64_t from;
            const float weight = lace_blend_term(&job, term, &from);
            if (weight == 0.0F) continue;
            Pack values = Pack::load(job.x.data, (from - row) * packs + i);
            sum += values *= weight;
        }
        sum.store(job.y.data, i);
    }
}

} // namespace

lace_status sites_corners(lace_device *device, const lace_corners *given) {
    const lace_corners job = *given;
    const site_set set = job.index ? site_set_of(job.sites) : site_set{};
    const int32_t dims = job.field.dims;
    return for_each(device, job.points.rows << dims, [=] __device__(int64_t entry) {
        int32_t columns[1 + AXES];
        const bool inside = lace_corner_place(&job, entry, columns);
        if (!job.index) return;
        site where = {columns[0]};
        for (int axis = 0; axis < dims; axis++) where.at[AXES - dims + axis] = columns[1 + axis];
        const int32_t row =
            inside && set.count > 0 ? site_finder(set, set.count / 2).find(where) : -1;
        job.index[entry] = row < 0 ? set.count : row;
    });
}

lace_status blend_rows(lace_device *device, const lace_blend *job) {
    return with_pack(device->dtype, job->y.channels, [&](auto kind) {
        return launch(device, blend_kernel<decltype(kind)>,
                      spread_over(device, job->y.rows * job->y.channels / kind.width), *job);
    });
}

} // namespace lace_cuda
