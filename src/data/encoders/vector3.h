/* Points and directions in space. */
#ifndef LACE_DATA_ENCODERS_VECTOR3_H
#define LACE_DATA_ENCODERS_VECTOR3_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct lace_v3 {
    double at[3];
} lace_v3;

static inline lace_v3 lace_v3_row(const double *rows, int64_t row) {
    return (lace_v3){{rows[3 * row], rows[3 * row + 1], rows[3 * row + 2]}};
}

static inline bool lace_v3_finite(lace_v3 a) {
    return isfinite(a.at[0]) && isfinite(a.at[1]) && isfinite(a.at[2]);
}

/* a + factor * b */
static inline lace_v3 lace_v3_add(lace_v3 a, double factor, lace_v3 b) {
    for (int i = 0; i < 3; i++) a.at[i] += factor * b.at[i];
    return a;
}

static inline lace_v3 lace_v3_minus(lace_v3 a, lace_v3 b) { return lace_v3_add(a, -1, b); }

static inline lace_v3 lace_v3_times(lace_v3 a, double factor) {
    return (lace_v3){{a.at[0] * factor, a.at[1] * factor, a.at[2] * factor}};
}

static inline double lace_v3_dot(lace_v3 a, lace_v3 b) {
    return a.at[0] * b.at[0] + a.at[1] * b.at[1] + a.at[2] * b.at[2];
}

static inline lace_v3 lace_v3_cross(lace_v3 a, lace_v3 b) {
    return (lace_v3){{a.at[1] * b.at[2] - a.at[2] * b.at[1], a.at[2] * b.at[0] - a.at[0] * b.at[2],
                      a.at[0] * b.at[1] - a.at[1] * b.at[0]}};
}

static inline double lace_v3_length(lace_v3 a) { return sqrt(lace_v3_dot(a, a)); }

/* Zero stays zero. */
static inline lace_v3 lace_v3_unit(lace_v3 a) {
    const double length = lace_v3_length(a);
    return length > 0 ? lace_v3_times(a, 1 / length) : a;
}

/* Along a triangle's normal, and twice as long as its area. */
static inline lace_v3 lace_v3_across(lace_v3 a, lace_v3 b, lace_v3 c) {
    return lace_v3_cross(lace_v3_minus(b, a), lace_v3_minus(c, a));
}

#endif
