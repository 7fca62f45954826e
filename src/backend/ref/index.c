/* Choosing sites by their values, and the indices that carry rows between kinds. */
#include "backend/ref/ref.h"

#include <string.h>

lace_status lace_ref_sites_above(lace_device *device, const lace_sites *sites, lace_matrix scores,
                                 float threshold, int32_t *coords, int64_t *count) {
    const int width = 1 + sites->field.dims;
    LACE_TRY(device->backend->sites_coords(device, sites, coords));
    *count = 0;
    for (int64_t row = 0; row < sites->count; row++)
        if (*lace_ref_row(scores, row) > threshold)
            memmove(coords + (*count)++ * width, coords + row * width, width * sizeof *coords);
    return LACE_OK;
}

/* The row of a site among sorted [count, width] coordinates, or `count` if it is not there. */
static int64_t find_site(const int32_t *coords, int64_t count, int width, const double *site) {
    int64_t low = 0, high = count;
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        int column = 0;
        while (column < width && coords[middle * width + column] == site[column]) column++;
        if (column == width) return middle;
        if (coords[middle * width + column] < site[column])
            low = middle + 1;
        else
            high = middle;
    }
    return count;
}

lace_status lace_ref_sites_locate(lace_device *device, const lace_cover *cover, int32_t *found) {
    const int width = 1 + cover->fine->field.dims;
    int32_t *fine, *coarse;
    LACE_TRY(lace_ref_take_coords(device, cover->fine, &fine));
    LACE_TRY(lace_ref_take_coords(device, cover->coarse, &coarse));
    for (int64_t row = 0; row < lace_cover_rows(cover); row++) {
        const int32_t *own =
            fine + (cover->through ? cover->through->site_of_row[row] : row) * width;
        double site[1 + LACE_MAX_DIMS] = {own[0]};
        for (int axis = 0; axis < width - 1; axis++)
            site[1 + axis] = floor(own[1 + axis] / cover->width[axis]);
        found[row] = (int32_t)find_site(coarse, cover->coarse->count, width, site);
    }
    lace_pool_give(&device->memory, coarse);
    lace_pool_give(&device->memory, fine);
    return LACE_OK;
}

/* A counting sort, from the end so that each segment's rows rise. */
lace_status lace_ref_index_group(lace_device *device, const int32_t *site_of_row, int64_t rows,
                                 int64_t segments, int32_t *first, int32_t *members) {
    (void)device;
    memset(first, 0, (size_t)(segments + 1) * sizeof *first);
    for (int64_t row = 0; row < rows; row++) first[site_of_row[row]]++;
    for (int64_t segment = 0; segment < segments; segment++) first[segment + 1] += first[segment];
    for (int64_t row = rows - 1; row >= 0; row--) members[--first[site_of_row[row]]] = (int32_t)row;
    return LACE_OK;
}
