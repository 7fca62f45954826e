/* Sorting rows of coordinates into a list of sites. */
#ifndef LACE_BACKEND_CPU_MAPS_SITE_GROUPS_H
#define LACE_BACKEND_CPU_MAPS_SITE_GROUPS_H

#include "backend/cpu/table.h"

/* A site's columns are its sample and then its coordinates. */
enum { LACE_MAX_COLUMNS = 1 + LACE_MAX_DIMS };

/* `own` of a site set that is not full. */
typedef struct lace_site_list {
    int32_t *coords; /* [count, columns] */
    int64_t count;
    int32_t columns;
    int32_t low[LACE_MAX_COLUMNS], high[LACE_MAX_COLUMNS]; /* bounds, inclusive; 0 if empty */
} lace_site_list;

/* Rows of coordinates, sorted and grouped by site. All of it is from the device's pool. */
typedef struct lace_site_groups {
    lace_site_list *sites;
    int32_t *first;   /* [sites + 1], positions in `members` */
    int32_t *members; /* each site's rows in rising order */
} lace_site_groups;

lace_status lace_group_sites(lace_device *device, const int32_t *coords, int64_t rows,
                             int32_t columns, lace_site_groups *groups);

#endif
