/* Site sets and indices that no window gives. These wait for the device, and are not cached. */
#ifndef LACE_GEOMETRY_SETS_H
#define LACE_GEOMETRY_SETS_H

#include "geometry/cache.h"

/* The sites that a selection keeps. */
lace_status lace_geometry_select(lace_geometry *geometry, const lace_selection *selection,
                                 const lace_sites **chosen);
/* The sites that are in any of some sets of one field. */
lace_status lace_geometry_union(lace_geometry *geometry, const lace_sites *const *sets,
                                int32_t count, const lace_sites **sites);
/* The sites at all the corners of some points. */
lace_status lace_geometry_corners(lace_geometry *geometry, const lace_corners *corners,
                                  const lace_sites **sites);

/* Writes 1 for each of `sites` that `others` has too, and else 0. Both are settled. */
static inline lace_status lace_sites_mark(lace_device *device, const lace_sites *sites,
                                          const lace_sites *others, int32_t *marks) {
    const lace_cover cover = {sites, others, .width = {1, 1, 1, 1}, .presence = true};
    return device->backend->sites_locate(device, &cover, marks);
}

/* Fills in a blend between points and settled sites, but for its matrices, from the device's pool.
 * Only if `grouped` can it splat. */
lace_status lace_blend_prepare(lace_device *device, const lace_corners *corners,
                               const lace_sites *sites, bool grouped, lace_blend *blend);

#endif
