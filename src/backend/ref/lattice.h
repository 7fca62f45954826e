/* Sites as plain coordinates, and the rule by which a window reads them. */
#ifndef LACE_BACKEND_REF_LATTICE_H
#define LACE_BACKEND_REF_LATTICE_H

#include "backend/ref/ref.h"

/* Orders two rows of a sample index and `dims` coordinates. */
static inline int lace_ref_compare(const int32_t *a, const int32_t *b, int32_t dims) {
    for (int32_t i = 0; i <= dims; i++)
        if (a[i] != b[i]) return a[i] < b[i] ? -1 : 1;
    return 0;
}

static inline bool lace_ref_in_field(const lace_field *field, int32_t axis, int64_t coordinate) {
    if (field->bounded) return coordinate >= 0 && coordinate < field->size[axis];
    return coordinate >= INT32_MIN && coordinate <= INT32_MAX;
}

/* Writes the fine site that the coarse `site` reads at a kernel position, or gives false if that
 * is beyond the fine field or past the end of a region. */
bool lace_ref_reach(const lace_window *window, const lace_field *fine, const int32_t *site,
                    const int32_t *position, int32_t *reached);

/* The row of a site among a set's coordinates, or LACE_TAP_ABSENT. */
int32_t lace_ref_find_row(const lace_sites *sites, const int32_t *coords, const int32_t *site);

/* Takes what lace_window_positions writes from the device's pool. */
lace_status lace_ref_take_positions(lace_device *device, const lace_window *window,
                                    int32_t **positions);

#endif
