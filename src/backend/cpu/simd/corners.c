/* Interpolation between points and sites. */
#include "backend/corners.h"

#include "backend/cpu/simd/slots.h"
#include "backend/cpu/simd/spans.h"
#include "backend/ref/ref.h"

typedef struct placing {
    const lace_corners *corners;
    int32_t *coords;
} placing;

static void place_some(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const placing *job = context;
    lace_ref_place_corners(job->corners, job->coords, begin, end);
}

static lace_status sites_corners(lace_device *device, const lace_corners *corners) {
    enum { SEARCH_COST = 256 }; /* in moves of a float */
    placing job = {corners};
    if (corners->index) LACE_TRY(lace_ref_take_coords(device, corners->sites, &job.coords));
    lace_pass(device, corners->points.rows << corners->field.dims, SEARCH_COST, place_some, &job);
    lace_pool_give(&device->memory, job.coords);
    return LACE_OK;
}

static void blend_some(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const lace_blend job = *(const lace_blend *)context;
    for (int64_t row = begin; row < end; row++) {
        float *y = lace_row_of(job.y, row);
        zero_span(y, job.y.channels);
        for (int64_t i = lace_blend_first(&job, row); i < lace_blend_first(&job, row + 1); i++) {
            int64_t from = 0;
            const float weight = lace_blend_term(&job, i, &from);
            if (weight != 0)
                pass_pooled(y, lace_row_of(job.x, from), job.y.channels, NULL, 0, weight, true);
        }
    }
}

static lace_status blend_rows(lace_device *device, const lace_blend *job) {
    lace_pass(device, job->y.rows, (int64_t)job->y.channels << job->dims, blend_some, (void *)job);
    return LACE_OK;
}

void LACE_SIMD(lace_install_corners)(lace_cpu_table *table) {
    table->backend.sites_corners = sites_corners;
    table->backend.blend_rows = blend_rows;
}
