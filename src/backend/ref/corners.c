/* Interpolation between points and sites. */
#include "backend/corners.h"

#include "backend/ref/lattice.h"

void lace_ref_place_corners(const lace_corners *job, const int32_t *coords, int64_t begin,
                            int64_t end) {
    for (int64_t entry = begin; entry < end; entry++) {
        int32_t site[1 + LACE_MAX_DIMS] = {0};
        const bool inside = lace_corner_place(job, entry, site);
        if (!job->index) continue;
        const int32_t row = inside ? lace_ref_find_row(job->sites, coords, site) : -1;
        job->index[entry] = row < 0 ? (int32_t)job->sites->count : row;
    }
}

lace_status lace_ref_sites_corners(lace_device *device, const lace_corners *job) {
    int32_t *coords = NULL;
    if (job->index) LACE_TRY(lace_ref_take_coords(device, job->sites, &coords));
    lace_ref_place_corners(job, coords, 0, job->points.rows << job->field.dims);
    lace_pool_give(&device->memory, coords);
    return LACE_OK;
}

lace_status lace_ref_blend_rows(lace_device *device, const lace_blend *job) {
    (void)device;
    for (int64_t row = 0; row < job->y.rows; row++)
        for (int32_t c = 0; c < job->y.channels; c++) {
            double sum = 0;
            for (int64_t i = lace_blend_first(job, row); i < lace_blend_first(job, row + 1); i++) {
                int64_t from = 0;
                const double weight = lace_blend_term(job, i, &from);
                if (weight != 0) sum += weight * lace_ref_row(job->x, from)[c];
            }
            lace_ref_row(job->y, row)[c] = (float)sum;
        }
    return LACE_OK;
}
