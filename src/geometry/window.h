/* How a window changes the size of a field. */
#ifndef LACE_GEOMETRY_WINDOW_H
#define LACE_GEOMETRY_WINDOW_H

#include "backend/sites.h"
#include "base/memory.h"

enum { LACE_MOST_LISTED_TAPS = 4096 };

static inline size_t lace_window_listed_bytes(const lace_window *window) {
    return (size_t)window->listed * (size_t)window->dims * sizeof *window->positions;
}

/* The window of one tap, which reads the site that it stands on. */
lace_window lace_window_single(int32_t dims, bool ground);
/* Whether two windows read the same sites, whatever their `min_active`. */
bool lace_window_equal(const lace_window *a, const lace_window *b);
/* The distance from the first tap to the last along an axis. */
int64_t lace_window_extent(const lace_window *window, int axis);
/* Refuses a window that is too large or contradicts itself, and centres a submanifold one. */
lace_status lace_window_settle(lace_window *window);

/* The field of the windows that fit in `fine`. */
lace_status lace_window_coarse_field(const lace_window *window, const lace_field *fine,
                                     lace_field *coarse);
/* The smallest field that gives `coarse`. */
lace_status lace_window_fine_field(const lace_window *window, const lace_field *coarse,
                                   lace_field *fine);

/* Sites within a field of size 1. */
lace_field lace_field_point(int32_t dims);

/* A field's size for a message, such as "13 x 13". */
typedef struct lace_field_text {
    char text[64];
} lace_field_text;
lace_field_text lace_field_name(const lace_field *field);

#endif
