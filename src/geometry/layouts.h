/* Groupings of sites that depend on where each sample lies. Each is made once for a batch. The
 * first of a site set waits for the device. */
#ifndef LACE_GEOMETRY_LAYOUTS_H
#define LACE_GEOMETRY_LAYOUTS_H

#include "backend/curves.h"
#include "geometry/cache.h"

lace_status lace_geometry_layout(lace_geometry *geometry, const lace_sites *sites,
                                 const lace_layout **layout);

/* The cells, of `width` sites a side and counted from each sample's least corner, that hold any of
 * the sites; and the index to them. */
lace_status lace_geometry_cells(lace_geometry *geometry, const lace_sites *sites, int32_t width,
                                const lace_sites **cells, const lace_merge **index);

typedef struct lace_patching {
    lace_curve_kind curve;
    int32_t length;
    /* The curve is the one around these sites, with so many of its finest levels left out. */
    const lace_sites *finest;
    int32_t halvings;
} lace_patching;

/* Cuts each sample's curve into patches, and fills in what an attention knows of its sites. A
 * sample's last patch takes the keys that it lacks from the one before. */
lace_status lace_geometry_patches(lace_geometry *geometry, const lace_sites *sites,
                                  const lace_patching *patching, lace_attention *attention);

#endif
