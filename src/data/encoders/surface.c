#include "data/encoders/surface.h"

#include "data/encoders/cell_table.h"

#include <stdlib.h>
#include <string.h>

typedef struct triangle {
    const double *corners[3]; /* in the shape's points */
} triangle;

static int compare_places(const double *a, const double *b) {
    for (int axis = 0; axis < 3; axis++)
        if (a[axis] != b[axis]) return a[axis] < b[axis] ? -1 : 1;
    return 0;
}

static int compare_triangles(const void *a, const void *b) {
    int order = 0;
    for (int c = 0; c < 3 && order == 0; c++)
        order =
            compare_places(((const triangle *)a)->corners[c], ((const triangle *)b)->corners[c]);
    return order;
}

/* Keeps its winding. */
static triangle from_least_corner(triangle given) {
    int least = 0;
    for (int c = 1; c < 3; c++)
        if (compare_places(given.corners[c], given.corners[least]) < 0) least = c;
    return (triangle){
        {given.corners[least], given.corners[(least + 1) % 3], given.corners[(least + 2) % 3]}};
}

/* Writes the finite triangles, and gives how many there are. */
static int64_t list_triangles(const lace_shape *shape, bool file_order, triangle *triangles) {
    int64_t count = 0;
    for (int64_t t = 0; t < shape->triangle_count; t++) {
        triangle next;
        bool finite = true;
        for (int c = 0; c < 3; c++) {
            next.corners[c] = shape->xyz + 3 * (int64_t)shape->triangles[3 * t + c];
            finite &= lace_v3_finite(lace_v3_row(next.corners[c], 0));
        }
        if (finite) triangles[count++] = file_order ? next : from_least_corner(next);
    }
    if (!file_order) qsort(triangles, (size_t)count, sizeof *triangles, compare_triangles);
    return count;
}

/* The place's bits are the cell, so only equal places are joined. */
static lace_status join_vertex(lace_cell_table *places, lace_v3 place, int32_t *vertex) {
    lace_cell cell;
    place = lace_v3_add(place, 1, (lace_v3){{0}}); /* turns -0 into 0 */
    memcpy(&cell, &place, sizeof cell);
    LACE_TRY(lace_cell_add(places, cell, vertex));
    ((lace_v3 *)places->items)[*vertex] = place;
    return LACE_OK;
}

static lace_status collect_facets(const lace_shape *shape, lace_pool *pool, lace_surface *surface) {
    lace_cell_table places = {pool, sizeof(lace_v3)};
    triangle *triangles;
    LACE_TAKE(pool, triangles, shape->triangle_count);
    const int64_t count = list_triangles(shape, surface->file_order, triangles);
    LACE_TAKE(pool, surface->facets, count);
    for (int64_t t = 0; t < count; t++) {
        lace_facet facet = {0};
        lace_v3 at[3];
        for (int c = 0; c < 3; c++) {
            facet.file_corners[c] = (int32_t)((triangles[t].corners[c] - shape->xyz) / 3);
            at[c] = lace_v3_row(triangles[t].corners[c], 0);
        }
        const lace_v3 across = lace_v3_across(at[0], at[1], at[2]);
        facet.area = lace_v3_length(across) / 2;
        if (!isnormal(facet.area)) continue;
        facet.normal = lace_v3_unit(across);
        for (int c = 0; c < 3; c++) {
            LACE_TRY(join_vertex(&places, at[c], &facet.corners[c]));
            facet.centre = lace_v3_add(facet.centre, 1.0 / 3, at[c]);
        }
        surface->facets[surface->facet_count++] = facet;
        surface->area += facet.area;
    }
    lace_pool_give(pool, triangles);
    surface->vertices = places.items;
    surface->vertex_count = places.count;
    return LACE_OK;
}

/* The volume of a flat surface is rounding alone, and must not decide its side. */
static void turn_outward(lace_surface *surface) {
    static const double flat = 1e-6;
    lace_facet *const end = surface->facets + surface->facet_count;
    double volume = 0;
    for (const lace_facet *f = surface->facets; f < end; f++)
        volume += f->area * lace_v3_dot(f->normal, lace_v3_minus(f->centre, surface->centre));
    if (volume >= -flat * surface->area * surface->radius) return;
    for (lace_facet *f = surface->facets; f < end; f++) {
        const int32_t first = f->corners[0];
        f->corners[0] = f->corners[1];
        f->corners[1] = first;
        f->normal = lace_v3_times(f->normal, -1);
    }
}

lace_status lace_surface_make(const lace_shape *shape, bool file_order, lace_pool *pool,
                              lace_surface *surface) {
    *surface = (lace_surface){.file_order = file_order};
    LACE_TRY(collect_facets(shape, pool, surface));
    LACE_TAKE(pool, surface->vertex_areas, surface->vertex_count);
    memset(surface->vertex_areas, 0, (size_t)surface->vertex_count * sizeof(double));
    for (int64_t f = 0; f < surface->facet_count; f++) {
        const lace_facet *facet = &surface->facets[f];
        surface->centre = lace_v3_add(surface->centre, facet->area / surface->area, facet->centre);
        for (int c = 0; c < 3; c++) surface->vertex_areas[facet->corners[c]] += facet->area / 3;
    }
    for (int32_t v = 0; v < surface->vertex_count; v++)
        surface->radius = fmax(
            surface->radius, lace_v3_length(lace_v3_minus(surface->vertices[v], surface->centre)));
    surface->area_radius = sqrt(surface->area / (4 * M_PI));
    turn_outward(surface);
    return LACE_OK;
}

void lace_surface_average(const lace_surface *surface, const double *values, int32_t width,
                          lace_channels out) {
    for (int64_t f = 0; f < surface->facet_count; f++)
        for (int32_t i = 0; i < width; i++) {
            double sum = 0;
            for (int c = 0; c < 3; c++)
                sum += values[(int64_t)surface->facets[f].corners[c] * width + i];
            lace_channels_at(out, f)[i] = (float)(sum / 3);
        }
}

typedef struct vertex_sums {
    lace_v3 normal, area_gradient;
    double angle;
} vertex_sums;

static void add_corner(const lace_surface *surface, const lace_facet *facet, int corner,
                       vertex_sums *sums) {
    const lace_v3 at = surface->vertices[facet->corners[corner]];
    const lace_v3 a = lace_v3_minus(surface->vertices[facet->corners[(corner + 1) % 3]], at);
    const lace_v3 b = lace_v3_minus(surface->vertices[facet->corners[(corner + 2) % 3]], at);
    const double angle = atan2(2 * facet->area, lace_v3_dot(a, b));
    sums->angle += angle;
    sums->normal = lace_v3_add(sums->normal, angle, facet->normal);
    sums->area_gradient =
        lace_v3_add(sums->area_gradient, 0.5, lace_v3_cross(facet->normal, lace_v3_minus(b, a)));
}

/* Mean curvature is how fast area grows as a vertex moves out; Gaussian curvature is what the
 * angles about a vertex lack of a full turn. */
lace_status lace_surface_curvature(const lace_surface *surface, lace_pool *pool,
                                   lace_channels out) {
    vertex_sums *sums;
    double *values;
    LACE_TAKE(pool, sums, surface->vertex_count);
    LACE_TAKE(pool, values, (int64_t)surface->vertex_count * LACE_CURVATURE_CHANNELS);
    memset(sums, 0, (size_t)surface->vertex_count * sizeof *sums);
    for (int64_t f = 0; f < surface->facet_count; f++)
        for (int c = 0; c < 3; c++)
            add_corner(surface, &surface->facets[f], c, &sums[surface->facets[f].corners[c]]);
    const double unit = surface->area_radius;
    for (int64_t v = 0; v < surface->vertex_count; v++) {
        const double growth = lace_v3_dot(sums[v].area_gradient, lace_v3_unit(sums[v].normal));
        const double area = surface->vertex_areas[v];
        values[LACE_CURVATURE_CHANNELS * v] = asinh(growth * unit / (2 * area));
        values[LACE_CURVATURE_CHANNELS * v + 1] =
            asinh((2 * M_PI - sums[v].angle) * unit * unit / area);
    }
    lace_surface_average(surface, values, LACE_CURVATURE_CHANNELS, out);
    return LACE_OK;
}
