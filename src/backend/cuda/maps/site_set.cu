#include "backend/cuda/maps/site_set.cuh"
#include "backend/cuda/slots.cuh"

namespace lace_cuda {

key_layout key_layout_for(const box &bounds, int32_t samples) {
    key_layout layout = {bounds, samples};
    for (int axis = AXES - 1; axis >= 0; axis--) {
        const int bits = bits_for(bounds.extent(axis) - 1);
        layout.shift[axis] = layout.sample_shift;
        layout.mask[axis] = static_cast<uint32_t>((uint64_t{1} << bits) - 1);
        layout.sample_shift += bits;
    }
    layout.bits = layout.sample_shift + bits_for(LACE_MAX(samples, 1));
    return layout;
}

site_set site_set_of(const lace_sites *sites) {
    site_set set = {};
    if (sites->own)
        set = *static_cast<const site_set *>(sites->own);
    else
        set.layout = key_layout_for(box_of(sites->field), sites->samples);
    if (sites->count != LACE_COUNT_PENDING) {
        set.pending = nullptr;
        set.count = static_cast<int32_t>(sites->count);
    }
    return set;
}

lace_status sample_starts(lace_device *device, const lace_sites *sites, int32_t **starts) {
    const site_set set = site_set_of(sites);
    const int64_t count = int64_t{sites->samples} + 1;
    int32_t *first;
    LACE_TAKE(&device->memory, first, count);
    *starts = first;
    return for_each(device, count, [=] __device__(int64_t sample) {
        first[sample] = static_cast<int32_t>(bisect(0, set.rows(), [&](uint32_t row) {
            return set.at(static_cast<int32_t>(row)).sample < sample;
        }));
    });
}

lace_status sites_coords(lace_device *device, const lace_sites *sites, int32_t *coords) {
    const site_set set = site_set_of(sites);
    const int32_t dims = sites->field.dims;
    return for_each(device, set.count, [=] __device__(int64_t row) {
        if (row >= set.rows()) return;
        const site where = set.at(static_cast<int32_t>(row));
        int32_t *out = coords + row * (1 + dims);
        *out++ = where.sample;
#pragma unroll
        for (int axis = 0; axis < AXES; axis++)
            if (axis >= AXES - dims) *out++ = where.at[axis];
    });
}

} // namespace lace_cuda
