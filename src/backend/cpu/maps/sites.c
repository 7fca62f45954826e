/* Making site sets from points and coordinates, and reading them back. */
#include "backend/cpu/maps/sites.h"

#include "backend/coords.h"

#include <string.h>

enum { ROWS_PER_TASK = 4096, CYCLES_PER_ROW = 16 };

static void for_rows(const lace_device *device, int64_t rows, lace_range_task *task, void *job) {
    lace_parallel_for(lace_cpu_threads(device, rows * CYCLES_PER_ROW), rows, ROWS_PER_TASK, task,
                      job);
}

typedef struct voxelizing {
    const double *points;
    int32_t *coords;
    int32_t columns;
    double voxel;
} voxelizing;

static void voxelize_rows(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const voxelizing job = *(const voxelizing *)context;
    for (int64_t at = begin * job.columns; at < end * job.columns; at += job.columns)
        lace_voxelize_row(job.points + at, job.columns - 1, job.voxel, job.coords + at);
}

lace_status lace_cpu_voxelize(lace_device *device, const double *points, int64_t rows, int32_t dims,
                              double voxel, int32_t *coords) {
    for_rows(device, rows, voxelize_rows, &(voxelizing){points, coords, 1 + dims, voxel});
    return LACE_OK;
}

typedef struct merging {
    lace_site_groups groups;
    int32_t *site_of_row;
} merging;

static void name_sites_of_rows(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const merging job = *(const merging *)context;
    const int32_t *first = job.groups.first;
    const int32_t last = first[end];
    int32_t site = (int32_t)begin;
    for (int32_t at = first[begin]; at < last; at++) {
        job.site_of_row[job.groups.members[at]] = site;
        site += at + 1 == first[site + 1];
    }
}

lace_status lace_cpu_sites_from_coords(lace_device *device, const int32_t *coords, int64_t rows,
                                       lace_sites *sites, lace_merge *merge) {
    merging job;
    LACE_TRY(lace_group_sites(device, coords, rows, 1 + sites->field.dims, &job.groups));
    const lace_site_list *box = job.groups.sites;
    if (!lace_sites_admit(sites, box->low) || !lace_sites_admit(sites, box->high))
        LACE_TRY(lace_coords_check(sites, coords, rows));
    lace_sites_adopt(sites, job.groups.sites);
    LACE_TAKE(&device->memory, job.site_of_row, rows);
    for_rows(device, sites->count, name_sites_of_rows, &job);
    *merge = (lace_merge){rows, job.site_of_row, job.groups.first, job.groups.members, true};
    for (int64_t row = 0; merge->in_order && row < rows; row++)
        merge->in_order = job.site_of_row[row] == row;
    return LACE_OK;
}

static void write_full(const lace_sites *sites, int32_t *coords) {
    const int32_t dims = sites->field.dims;
    int32_t site[LACE_MAX_COLUMNS] = {0};
    for (int64_t row = 0; row < sites->count; row++) {
        for (int32_t column = 0; column <= dims; column++) *coords++ = site[column];
        int32_t column = dims;
        while (++site[column] == (column ? sites->field.size[column - 1] : 0)) site[column--] = 0;
    }
}

lace_status lace_site_list_take(lace_device *device, const lace_sites *sites,
                                lace_site_list *list) {
    if (!sites->full) {
        *list = *(const lace_site_list *)sites->own;
        return LACE_OK;
    }
    int32_t *coords;
    LACE_TAKE(&device->memory, coords, sites->count * (1 + sites->field.dims));
    write_full(sites, coords);
    *list = (lace_site_list){coords, sites->count, 1 + sites->field.dims};
    for (int32_t column = 0; sites->count && column < list->columns; column++)
        list->high[column] = (column ? sites->field.size[column - 1] : sites->samples) - 1;
    return LACE_OK;
}

void lace_site_list_give(lace_device *device, const lace_sites *sites, const lace_site_list *list) {
    if (sites->full) lace_pool_give(&device->memory, list->coords);
}

int64_t lace_site_list_find(const lace_site_list *list, const int64_t *wanted) {
    for (int64_t low = 0, high = list->count; low < high;) {
        const int64_t middle = (low + high) / 2;
        const int32_t *site = list->coords + middle * list->columns;
        int32_t column = 0;
        while (column < list->columns && site[column] == wanted[column]) column++;
        if (column == list->columns) return middle;
        if (site[column] < wanted[column])
            low = middle + 1;
        else
            high = middle;
    }
    return -1;
}

int64_t lace_sample_of_row(const lace_sites *sites, int64_t row) {
    const lace_site_list *list = sites->own;
    return sites->full ? row / (sites->count / sites->samples) : list->coords[row * list->columns];
}

int64_t lace_sample_begins(const lace_sites *sites, int64_t sample) {
    if (sample >= sites->samples) return sites->count;
    if (sites->full) return sample * (sites->count / sites->samples);
    int64_t low = 0;
    for (int64_t high = sites->count; low < high;) {
        const int64_t middle = (low + high) / 2;
        if (lace_sample_of_row(sites, middle) < sample)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

lace_status lace_cpu_sites_coords(lace_device *device, const lace_sites *sites, int32_t *coords) {
    (void)device;
    const lace_site_list *list = sites->own;
    if (sites->full)
        write_full(sites, coords);
    else if (sites->count)
        memcpy(coords, list->coords, (size_t)(list->count * list->columns) * sizeof *coords);
    return LACE_OK;
}
