/* A mesh made fit to measure, and those of its features that do not change when it is turned. */
#ifndef LACE_DATA_ENCODERS_SURFACE_H
#define LACE_DATA_ENCODERS_SURFACE_H

#include "data/encoders/posing.h"

typedef struct lace_facet {
    int32_t corners[3];      /* in the surface's vertices */
    int32_t file_corners[3]; /* in the shape's points */
    lace_v3 centre, normal;
    double area;
} lace_facet;

/* Vertices at one place are joined, and triangles that have no area or are not finite are left
 * out. If the volume that the triangles enclose is negative, they are all turned over. */
typedef struct lace_surface {
    bool file_order;
    int32_t vertex_count;
    lace_v3 *vertices;
    double *vertex_areas; /* a third of the area of the triangles at each */
    int64_t facet_count;
    lace_facet *facets;
    lace_v3 centre;
    double area;
    double radius;      /* to the farthest vertex */
    double area_radius; /* of a sphere with this area: it stays as it is when the shape bends */
} lace_surface;

/* Unless it is to keep the file's order, the surface is the same, bit for bit, in whatever order
 * the shape has its triangles and points. */
lace_status lace_surface_make(const lace_shape *shape, bool file_order, lace_pool *pool,
                              lace_surface *surface);

/* Each of these writes a row for each facet. Lengths are in units of `area_radius`. */
enum { LACE_CURVATURE_CHANNELS = 2, LACE_GEODESIC_CHANNELS = 3 };

/* The asinh of the mean and the Gaussian curvature. */
lace_status lace_surface_curvature(const lace_surface *surface, lace_pool *pool, lace_channels out);
/* The logarithm of the radius of the ball that touches the facet and the far wall from within. */
lace_status lace_surface_thickness(const lace_surface *surface, lace_pool *pool, lace_channels out);
/* The mean, the deviation and the largest of the distances along edges to the rest of it. */
lace_status lace_surface_geodesics(const lace_surface *surface, lace_pool *pool, lace_channels out);

/* Gives each facet the mean of `values` at its corners. */
void lace_surface_average(const lace_surface *surface, const double *values, int32_t width,
                          lace_channels out);

#endif
