/* Site sets on the CPU: sorted coordinates and a box round them. */
#ifndef LACE_BACKEND_CPU_MAPS_SITES_H
#define LACE_BACKEND_CPU_MAPS_SITES_H

#include "backend/cpu/cpu.h"

/* A site's columns are its sample and then its coordinates. */
enum { LACE_MAX_COLUMNS = 1 + LACE_MAX_DIMS };

/* `own` of a site set that is not full. */
typedef struct lace_site_list {
    int32_t *coords; /* [count, columns] */
    int64_t count;
    int32_t columns;
    int32_t low[LACE_MAX_COLUMNS], high[LACE_MAX_COLUMNS]; /* bounds, inclusive; 0 if empty */
} lace_site_list;

/* Gives the rows of any site set, writing them out if it is full. */
lace_status lace_site_list_take(lace_device *device, const lace_sites *sites, lace_site_list *list);
void lace_site_list_give(lace_device *device, const lace_sites *sites, const lace_site_list *list);

/* A sample's first row. `sample` may be one past the last. */
int64_t lace_sample_begins(const lace_sites *sites, int64_t sample);
int64_t lace_sample_of_row(const lace_sites *sites, int64_t row);

static inline void lace_sites_adopt(lace_sites *sites, lace_site_list *list) {
    sites->count = list->count;
    sites->full = false;
    sites->own = list;
}

/* Rows of coordinates, sorted and grouped by site. All of it is from the device's pool. */
typedef struct lace_site_groups {
    lace_site_list *sites;
    int32_t *first;   /* [sites + 1], positions in `members` */
    int32_t *members; /* each site's rows in rising order */
} lace_site_groups;

lace_status lace_group_sites(lace_device *device, const int32_t *coords, int64_t rows,
                             int32_t columns, lace_site_groups *groups);

lace_status lace_cpu_voxelize(lace_device *device, const double *points, int64_t rows, int32_t dims,
                              double voxel, int32_t *coords);
lace_status lace_cpu_sites_from_coords(lace_device *device, const int32_t *coords, int64_t rows,
                                       lace_sites *sites, lace_merge *merge);
lace_status lace_cpu_sites_gather(lace_device *device, const lace_sites *fine,
                                  const lace_window *window, lace_sites *coarse);
lace_status lace_cpu_sites_spread(lace_device *device, const lace_sites *coarse,
                                  const lace_window *window, lace_sites *fine);
lace_status lace_cpu_sites_coords(lace_device *device, const lace_sites *sites, int32_t *coords);

#endif
