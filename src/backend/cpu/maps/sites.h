/* Site sets on the CPU: sorted coordinates and a box round them. */
#ifndef LACE_BACKEND_CPU_MAPS_SITES_H
#define LACE_BACKEND_CPU_MAPS_SITES_H

#include "backend/cpu/maps/site_groups.h"

/* Gives the rows of any site set, writing them out if it is full. */
lace_status lace_site_list_take(lace_device *device, const lace_sites *sites, lace_site_list *list);
void lace_site_list_give(lace_device *device, const lace_sites *sites, const lace_site_list *list);
/* The row with these columns, or -1. */
int64_t lace_site_list_find(const lace_site_list *list, const int64_t *wanted);

/* A sample's first row. `sample` may be one past the last. */
int64_t lace_sample_begins(const lace_sites *sites, int64_t sample);
int64_t lace_sample_of_row(const lace_sites *sites, int64_t row);

static inline void lace_sites_adopt(lace_sites *sites, lace_site_list *list) {
    sites->count = list->count;
    sites->full = false;
    sites->own = list;
}

lace_status lace_cpu_voxelize(lace_device *device, const double *points, int64_t rows, int32_t dims,
                              double voxel, int32_t *coords);
lace_status lace_cpu_sites_from_coords(lace_device *device, const int32_t *coords, int64_t rows,
                                       lace_sites *sites, lace_merge *merge);
lace_status lace_cpu_sites_coords(lace_device *device, const lace_sites *sites, int32_t *coords);

#endif
