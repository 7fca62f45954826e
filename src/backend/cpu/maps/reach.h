/* The sites that a window reaches. */
#ifndef LACE_BACKEND_CPU_MAPS_REACH_H
#define LACE_BACKEND_CPU_MAPS_REACH_H

#include "backend/cpu/maps/sites.h"

/* Counts the sites of `coarse` whose windows hold a fine site. Unless `names` is NULL, writes their
 * columns there, in rising order. */
int64_t lace_name_readers(const lace_window *window, const lace_field *coarse, const int32_t *site,
                          int32_t *names);

lace_status lace_cpu_sites_gather(lace_device *device, const lace_sites *fine,
                                  const lace_window *window, lace_sites *coarse);
lace_status lace_cpu_sites_spread(lace_device *device, const lace_sites *coarse,
                                  const lace_window *window, lace_sites *fine);

#endif
