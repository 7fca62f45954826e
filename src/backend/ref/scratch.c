/* The temporary arrays that reference kernels work in. */
#include "backend/ref/ref.h"

#include <string.h>

lace_status lace_ref_take_zeros(lace_device *device, int64_t count, double **zeros) {
    LACE_TAKE(&device->memory, *zeros, count);
    memset(*zeros, 0, (size_t)count * sizeof **zeros);
    return LACE_OK;
}

lace_status lace_ref_take_coords(lace_device *device, const lace_sites *sites, int32_t **coords) {
    LACE_TAKE(&device->memory, *coords, sites->count * (1 + sites->field.dims));
    return device->backend->sites_coords(device, sites, *coords);
}

lace_status lace_ref_take_table(lace_device *device, const lace_map *map, int32_t **table) {
    LACE_TAKE(&device->memory, *table, map->coarse->count * map->taps);
    return device->backend->map_table(device, map, *table);
}

lace_status lace_ref_take_sample_rows(lace_device *device, const lace_sites *sites,
                                      int64_t **first) {
    int32_t *coords;
    LACE_TAKE(&device->memory, *first, (int64_t)sites->samples + 1);
    LACE_TRY(lace_ref_take_coords(device, sites, &coords));
    int64_t row = 0;
    for (int64_t sample = 0; sample <= sites->samples; sample++) {
        while (row < sites->count && coords[row * (1 + sites->field.dims)] < sample) row++;
        (*first)[sample] = row;
    }
    lace_pool_give(&device->memory, coords);
    return LACE_OK;
}

void lace_ref_store(float *to, const double *sums, int64_t count, bool accumulate) {
    if (!to) return;
    for (int64_t i = 0; i < count; i++) to[i] = (float)(accumulate ? to[i] + sums[i] : sums[i]);
}
