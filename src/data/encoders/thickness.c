/* How thick a shape is beneath each facet, measured against a sample of the other facets. */
#include "data/encoders/surface.h"

enum { MOST_WALLS = 512 };

typedef struct wall {
    lace_v3 centre, normal;
} wall;

static double square_distance(lace_v3 a, lace_v3 b) {
    const lace_v3 offset = lace_v3_minus(a, b);
    return lace_v3_dot(offset, offset);
}

/* Takes every so many facets, and gives how many it took. */
static int take_in_order(const lace_surface *surface, wall *walls) {
    const int64_t step = lace_divide_up(surface->facet_count, MOST_WALLS);
    int count = 0;
    for (int64_t f = 0; f < surface->facet_count; f += step)
        walls[count++] = (wall){surface->facets[f].centre, surface->facets[f].normal};
    return count;
}

/* Each wall is the facet farthest from those before it, so they cover the surface evenly. */
static lace_status spread_walls(const lace_surface *surface, lace_pool *pool, wall *walls) {
    struct {
        lace_v3 centre;
        double nearest;
    } * places; /* the facets are too large to pass through the cache so often */
    LACE_TAKE(pool, places, surface->facet_count);
    for (int64_t f = 0; f < surface->facet_count; f++) places[f].centre = surface->facets[f].centre;
    lace_v3 latest = surface->centre;
    for (int w = 0; w < MOST_WALLS; w++) {
        int64_t farthest = 0;
        double gap = 0;
        for (int64_t f = 0; f < surface->facet_count; f++) {
            double square = square_distance(places[f].centre, latest);
            if (w > 1) square = LACE_MIN(square, places[f].nearest); /* the centre is no wall */
            places[f].nearest = square;
            if (square > gap) gap = square, farthest = f;
        }
        latest = places[farthest].centre;
        walls[w] = (wall){latest, surface->facets[farthest].normal};
    }
    lace_pool_give(pool, places);
    return LACE_OK;
}

/* The ball that touches a facet and passes through a point at offset d has radius
 * |d|^2 / (2 depth). Only facets that face the other way count as the far wall. */
static double inner_radius(const lace_facet *facet, const wall *walls, int count, double radius) {
    for (const wall *far = walls; far < walls + count; far++) {
        const lace_v3 offset = lace_v3_minus(facet->centre, far->centre);
        const double square = lace_v3_dot(offset, offset);
        const double depth = lace_v3_dot(offset, facet->normal);
        if (square < 2 * depth * radius && lace_v3_dot(facet->normal, far->normal) < 0)
            radius = square / (2 * depth);
    }
    return radius;
}

lace_status lace_surface_thickness(const lace_surface *surface, lace_pool *pool,
                                   lace_channels out) {
    static const double thinnest = 1e-3;
    wall *walls;
    LACE_TAKE(pool, walls, MOST_WALLS);
    int count = MOST_WALLS;
    if (surface->file_order || surface->facet_count <= MOST_WALLS)
        count = take_in_order(surface, walls);
    else
        LACE_TRY(spread_walls(surface, pool, walls));
    for (int64_t f = 0; f < surface->facet_count; f++) {
        const double radius = inner_radius(&surface->facets[f], walls, count, surface->area_radius);
        *lace_channels_at(out, f) = (float)log(fmax(radius / surface->area_radius, thinnest));
    }
    return LACE_OK;
}
