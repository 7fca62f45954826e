/* Multilinear interpolation between points and sites. A point has a corner for each of the 2^dims
 * sites around it, the last axis fastest. */
#ifndef LACE_BACKEND_CORNERS_H
#define LACE_BACKEND_CORNERS_H

#include "backend/operands.h"

/* Among the sites, a point lies at (its coordinate + offset) / width + shift. Each output is
 * optional, and has an entry for each corner of each point. */
typedef struct lace_corners {
    lace_view points; /* [rows, 1 + dims] of any type, the sample's index first */
    double offset, shift, width[LACE_MAX_DIMS];
    lace_field field;
    int32_t samples;
    int32_t *coords;         /* [entries, 1 + dims]: the nearest site that the field has */
    const lace_sites *sites; /* on the host and settled; for the two below */
    int32_t *index;          /* the site's row, or their count if it is not active */
    float *weights;
} lace_corners;

/* Each point's row of y is the weighted sum of its corners' rows of x. Or with `splat`, its
 * adjoint: each site's row of y is the weighted sum of the points that it is a corner of. */
typedef struct lace_blend {
    lace_merge index; /* of the entries; only a splat needs them grouped */
    const float *weights;
    int32_t dims;
    bool splat;
    lace_matrix x, y;
} lace_blend;

/* Writes one entry's `coords` and `weights`, and its site. False if that is outside the batch or
 * the field, as it is for a point that is not finite. */
LACE_INLINE bool lace_corner_place(const lace_corners *job, int64_t entry, int32_t *site) {
    const int32_t dims = job->field.dims;
    const int64_t row = entry >> dims;
    const double sample = floor(lace_view_at(&job->points, row, 0));
    bool inside = sample >= 0 && sample < job->samples;
    double weight = 1;
    site[0] = inside ? (int32_t)sample : -1;
    for (int32_t axis = 0; axis < dims; axis++) {
        const double at =
            (lace_view_at(&job->points, row, 1 + axis) + job->offset) / job->width[axis] +
            job->shift;
        const double corner = floor(at) + (double)(entry >> (dims - 1 - axis) & 1);
        const double low = job->field.bounded ? 0 : INT32_MIN;
        const double high = job->field.bounded ? job->field.size[axis] - 1 : INT32_MAX;
        weight *= 1 - fabs(at - corner);
        inside &= corner >= low && corner <= high;
        site[1 + axis] = (int32_t)fmin(fmax(corner, low), high);
    }
    for (int32_t column = 0; job->coords && column <= dims; column++)
        job->coords[entry * (1 + dims) + column] = site[column];
    if (job->weights) job->weights[entry] = inside ? (float)weight : 0.0F;
    return inside;
}

/* The terms of a row of y are numbered from this up to that of the next row. */
LACE_INLINE int64_t lace_blend_first(const lace_blend *job, int64_t row) {
    return job->splat ? job->index.first[row] : row << job->dims;
}

/* Gives a term's weight, and the row of x that it reads. With a weight of 0 it reads none. */
LACE_INLINE float lace_blend_term(const lace_blend *job, int64_t term, int64_t *row) {
    const int64_t entry = job->splat ? job->index.members[term] : term;
    *row = job->splat ? entry >> job->dims : job->index.site_of_row[entry];
    return *row < job->x.rows ? job->weights[entry] : 0.0F;
}

#endif
