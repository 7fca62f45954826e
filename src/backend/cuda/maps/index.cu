/* Choosing sites by their values, and the indices that carry rows between kinds. */
#include "backend/cuda/maps/site_set.cuh"
#include "backend/cuda/primitives/scan.cuh"
#include "backend/cuda/primitives/sort.cuh"
#include "backend/cuda/primitives/values.cuh"
#include "backend/cuda/slots.cuh"

extern "C" {
#include "backend/selection.h"
}

namespace lace_cuda {
namespace {

/* Writes each site's place in its sample, from the highest score down. */
lace_status rank_sites(lace_device *device, const lace_selection &given, int32_t *ranks) {
    constexpr int RANK_BITS = 32;
    const lace_selection job = given;
    const site_set set = site_set_of(job.sites);
    const lace_dtype dtype = device->dtype;
    sort_buffers unsorted;
    LACE_TRY(sort_buffers_take(device, set.count, &unsorted));
    LACE_TRY(for_each(device, set.count, [=] __device__(int64_t i) {
        const auto row = static_cast<int32_t>(i);
        unsorted.keys[row] = static_cast<uint64_t>(set.at(row).sample) << RANK_BITS |
                             lace_rank_key(load_value(dtype, job.scores.data, row), job.threshold);
        unsorted.values[row] = row;
    }));
    sort_buffers list = unsorted;
    LACE_TRY(sort_pairs(device, set.count, RANK_BITS + bits_for(job.sites->samples), &list));
    int32_t *starts;
    LACE_TRY(sample_starts(device, job.sites, &starts));
    LACE_TRY(for_each(device, set.count, [=] __device__(int64_t i) {
        ranks[list.values[i]] = static_cast<int32_t>(i) - starts[list.keys[i] >> RANK_BITS];
    }));
    lace_pool_give(&device->memory, starts);
    sort_buffers_give(device, list);
    return LACE_OK;
}

} // namespace

lace_status sites_select(lace_device *device, const lace_selection *given, int32_t *coords,
                         int64_t *count) {
    const lace_selection job = *given;
    const lace_sites *sites = job.sites;
    const site_set set = site_set_of(sites);
    int32_t *ranks = nullptr;
    if (job.most && job.most < sites->count) {
        LACE_TAKE(&device->memory, ranks, sites->count);
        LACE_TRY(rank_sites(device, job, ranks));
    }
    const lace_dtype dtype = device->dtype;
    const int32_t dims = sites->field.dims;
    int32_t *total;
    LACE_TAKE(&device->memory, total, 1);
    LACE_TRY(scan(
        device, sites->count,
        [=] __device__(int64_t row) {
            const bool high = load_value(dtype, job.scores.data, row) > job.threshold &&
                              (!ranks || ranks[row] < job.most);
            return uint32_t{high || (job.also && job.also[row])};
        },
        [=] __device__(int64_t row, int32_t place, uint32_t kept) {
            if (!kept) return;
            const site where = set.at(static_cast<int32_t>(row));
            int32_t *to = coords + int64_t{place} * (1 + dims);
            to[0] = where.sample;
            for (int axis = 0; axis < AXES; axis++)
                if (axis >= AXES - dims) to[1 + dims - AXES + axis] = where.at[axis];
        },
        [=] __device__(int32_t sum) { *total = sum; }));
    int32_t found = 0;
    LACE_TRY(download(device, &found, total, sizeof found));
    lace_pool_give(&device->memory, total);
    lace_pool_give(&device->memory, ranks);
    *count = found;
    return LACE_OK;
}

lace_status sites_locate(lace_device *device, const lace_cover *cover, int32_t *found) {
    const site_set fine = site_set_of(cover->fine);
    const site_set coarse = site_set_of(cover->coarse);
    const int32_t *through = cover->through ? cover->through->site_of_row : nullptr;
    const int32_t dims = cover->fine->field.dims;
    const bool presence = cover->presence;
    const auto width_of = [&](int axis) {
        return axis < AXES - dims ? 1.0 : cover->width[axis - (AXES - dims)];
    };
    const double2 front = {width_of(0), width_of(1)};
    const double2 back = {width_of(2), width_of(3)};
    return for_each(device, lace_cover_rows(cover), [=] __device__(int64_t i) {
        const double widths[AXES] = {front.x, front.y, back.x, back.y};
        const int32_t row = through ? through[i] : static_cast<int32_t>(i);
        site where = fine.at(row);
        bool fits = coarse.count > 0;
        for (int axis = 0; axis < AXES; axis++) {
            const double at = floor(where.at[axis] / widths[axis]);
            fits &= at >= INT32_MIN && at <= INT32_MAX;
            where.at[axis] = __double2int_rn(at);
        }
        const int32_t place =
            fits ? site_finder(coarse, row_hint(row, fine.count, coarse.count)).find(where) : -1;
        found[i] = presence ? place >= 0 : place < 0 ? coarse.count : place;
    });
}

lace_status index_group(lace_device *device, const int32_t *site_of_row, int64_t rows,
                        int64_t segments, int32_t *first, int32_t *members) {
    if (rows == 0) return zero(device, first, (segments + 1) * sizeof *first);
    sort_buffers unsorted;
    LACE_TRY(sort_buffers_take(device, rows, &unsorted));
    LACE_TRY(for_each(device, rows, [=] __device__(int64_t row) {
        unsorted.keys[row] = site_of_row[row];
        unsorted.values[row] = static_cast<int32_t>(row);
    }));
    sort_buffers list = unsorted;
    const int bits = KEY_BITS - __builtin_clzll(segments);
    LACE_TRY(sort_pairs(device, static_cast<int32_t>(rows), bits, &list));
    LACE_TRY(for_each(device, LACE_MAX(rows, segments + 1), [=] __device__(int64_t i) {
        if (i < rows) members[i] = list.values[i];
        if (i > segments) return;
        first[i] = static_cast<int32_t>(bisect(0, static_cast<uint32_t>(rows), [&](uint32_t at) {
            return list.keys[at] < static_cast<uint64_t>(i);
        }));
    }));
    sort_buffers_give(device, list);
    return LACE_OK;
}

} // namespace lace_cuda
