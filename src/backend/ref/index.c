/* Choosing sites by their values, and the indices that carry rows between kinds. */
#include "backend/ref/ref.h"

#include "backend/selection.h"

#include <stdlib.h>
#include <string.h>

static int order_keys(const void *a, const void *b) {
    const uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

/* A rank key, and then the row. */
static uint64_t key_of(const lace_selection *job, int64_t row) {
    return (uint64_t)lace_rank_key(*lace_ref_row(job->scores, row), job->threshold) << 32 |
           (uint64_t)row;
}

/* The last key that the limit allows among the rows of one sample. */
static uint64_t find_cut(const lace_selection *job, int64_t begin, int64_t end, uint64_t *keys) {
    if (!job->most || end - begin <= job->most) return UINT64_MAX;
    for (int64_t row = begin; row < end; row++) keys[row - begin] = key_of(job, row);
    qsort(keys, (size_t)(end - begin), sizeof *keys, order_keys);
    return keys[job->most - 1];
}

lace_status lace_ref_sites_select(lace_device *device, const lace_selection *job, int32_t *coords,
                                  int64_t *count) {
    const int64_t width = 1 + job->sites->field.dims, rows = job->sites->count;
    uint64_t *keys = NULL;
    LACE_TAKE(&device->memory, keys, job->most ? rows : 0);
    LACE_TRY(device->backend->sites_coords(device, job->sites, coords));
    *count = 0;
    for (int64_t row = 0, end = 0; row < rows;) {
        while (end < rows && coords[end * width] == coords[row * width]) end++;
        for (const uint64_t cut = find_cut(job, row, end, keys); row < end; row++)
            if ((*lace_ref_row(job->scores, row) > job->threshold && key_of(job, row) <= cut) ||
                (job->also && job->also[row]))
                memmove(coords + (*count)++ * width, coords + row * width,
                        (size_t)width * sizeof *coords);
    }
    lace_pool_give(&device->memory, keys);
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
        if (cover->presence) found[row] = found[row] < cover->coarse->count;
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
