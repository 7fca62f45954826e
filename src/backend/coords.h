/* What every back end asks of the caller's points and coordinates. */
#ifndef LACE_BACKEND_COORDS_H
#define LACE_BACKEND_COORDS_H

#include "backend/sites.h"
#include "base/error.h"
#include "base/portable.h"

/* The sample index of a point that has no site. */
#define LACE_NO_SITE INT32_MIN

/* Turns a row of points into a row of coordinates. */
LACE_INLINE void lace_voxelize_row(const double *point, int32_t dims, double voxel, int32_t *site) {
    bool placed = true;
    for (int32_t column = 0; column <= dims; column++) {
        const double exact = column ? point[column] / voxel : point[column];
        const bool fits = exact >= INT32_MIN && exact < INT32_MAX + 1.0;
        const int32_t truncated = (int32_t)(fits ? exact : 0.0);
        site[column] = truncated - (fits && exact < truncated);
        placed = placed && fits && (column || exact == truncated);
    }
    if (!placed) site[0] = LACE_NO_SITE;
}

/* Whether a row of coordinates belongs to one of the samples, and lies in the field. */
bool lace_sites_admit(const lace_sites *sites, const int32_t *site);
/* Fails for the first of [rows, 1 + dims] coordinates on the host that is not admitted. */
lace_status lace_coords_check(const lace_sites *sites, const int32_t *coords, int64_t rows);

#endif
