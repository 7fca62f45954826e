#include "backend/coords.h"

/* The first column that is out of range, or -1. */
static int32_t stray_column(const lace_sites *sites, const int32_t *site) {
    if (site[0] < 0 || site[0] >= sites->samples) return 0;
    for (int32_t axis = 0; sites->field.bounded && axis < sites->field.dims; axis++)
        if (site[1 + axis] < 0 || site[1 + axis] >= sites->field.size[axis]) return 1 + axis;
    return -1;
}

bool lace_sites_admit(const lace_sites *sites, const int32_t *site) {
    return stray_column(sites, site) < 0;
}

lace_status lace_coords_check(const lace_sites *sites, const int32_t *coords, int64_t rows) {
    for (long long row = 0; row < rows; row++, coords += 1 + sites->field.dims) {
        const int32_t column = stray_column(sites, coords);
        if (column > 0)
            return LACE_FAIL(LACE_ERROR_DATA,
                             "row %lld has coordinate %d on axis %d, outside the field's 0 to %d",
                             row, coords[column], column - 1, sites->field.size[column - 1] - 1);
        if (coords[0] == LACE_NO_SITE)
            return LACE_FAIL(LACE_ERROR_DATA,
                             "row %lld has no site: its sample index must be a whole number, and "
                             "its position finite and within 2^31 voxels of 0",
                             row);
        if (column == 0)
            return LACE_FAIL(LACE_ERROR_DATA, "row %lld belongs to sample %d, but `samples` is %d",
                             row, coords[0], sites->samples);
    }
    return LACE_OK;
}
