/* Distances along a surface's edges, from landmarks spread over it. Bending a shape barely changes
 * them, and they tell a limb's tip from the trunk. */
#include "data/encoders/surface.h"

#include <string.h>

enum { LANDMARKS = 32 };

typedef struct step {
    float length;
    int32_t vertex;
} step;

typedef struct edge_graph {
    const lace_surface *surface;
    int64_t *first; /* [vertices + 1], positions in `edges` */
    step *edges;
    step *heap;
    int64_t heap_size;
} edge_graph;

static float straight_distance(const lace_surface *surface, lace_v3 from, int32_t to) {
    return (float)(lace_v3_length(lace_v3_minus(from, surface->vertices[to])) /
                   surface->area_radius);
}

static lace_status build_graph(const lace_surface *surface, lace_pool *pool, edge_graph *graph) {
    const int64_t edge_count = 6 * surface->facet_count;
    *graph = (edge_graph){surface};
    LACE_TAKE(pool, graph->first, surface->vertex_count + 1);
    LACE_TAKE(pool, graph->edges, edge_count);
    LACE_TAKE(pool, graph->heap, edge_count + 1);
    memset(graph->first, 0, (size_t)(surface->vertex_count + 1) * sizeof *graph->first);
    for (int64_t f = 0; f < surface->facet_count; f++)
        for (int c = 0; c < 3; c++) graph->first[surface->facets[f].corners[c]] += 2;
    for (int32_t v = 0; v < surface->vertex_count; v++) graph->first[v + 1] += graph->first[v];
    for (int64_t f = 0; f < surface->facet_count; f++)
        for (int c = 0; c < 3; c++) {
            const int32_t a = surface->facets[f].corners[c];
            const int32_t b = surface->facets[f].corners[(c + 1) % 3];
            const float length = straight_distance(surface, surface->vertices[a], b);
            graph->edges[--graph->first[a]] = (step){length, b};
            graph->edges[--graph->first[b]] = (step){length, a};
        }
    return LACE_OK;
}

static void push(edge_graph *graph, step item) {
    int64_t at = graph->heap_size++;
    for (; at > 0 && graph->heap[(at - 1) / 2].length > item.length; at = (at - 1) / 2)
        graph->heap[at] = graph->heap[(at - 1) / 2];
    graph->heap[at] = item;
}

static step pop(edge_graph *graph) {
    step *heap = graph->heap;
    const step top = heap[0], last = heap[--graph->heap_size];
    int64_t at = 0;
    for (int64_t child = 1; child < graph->heap_size; at = child, child = 2 * at + 1) {
        if (child + 1 < graph->heap_size && heap[child + 1].length < heap[child].length) child++;
        if (heap[child].length >= last.length) break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return top;
}

/* Dijkstra's method. Parts that no edge leads to are measured in a straight line. */
static void measure_from(edge_graph *graph, int32_t start, float *distances) {
    const lace_surface *surface = graph->surface;
    for (int32_t v = 0; v < surface->vertex_count; v++) distances[v] = v == start ? 0 : INFINITY;
    for (push(graph, (step){0, start}); graph->heap_size > 0;) {
        const step here = pop(graph);
        if (here.length > distances[here.vertex]) continue;
        for (int64_t e = graph->first[here.vertex]; e < graph->first[here.vertex + 1]; e++) {
            const step next = {here.length + graph->edges[e].length, graph->edges[e].vertex};
            if (!(next.length < distances[next.vertex])) continue;
            distances[next.vertex] = next.length;
            push(graph, next);
        }
    }
    for (int32_t v = 0; v < surface->vertex_count; v++)
        if (isinf(distances[v]))
            distances[v] = straight_distance(surface, surface->vertices[start], v);
}

static int32_t farthest(const step *nearest, int32_t count) {
    int32_t best = 0;
    for (int32_t v = 1; v < count; v++)
        if (nearest[v].length > nearest[best].length) best = v;
    return best;
}

/* Each landmark is the vertex farthest from those before it, and stands for the share of the area
 * that is nearest to it. `distances` is [LANDMARKS, vertices]. */
static lace_status place_landmarks(const lace_surface *surface, lace_pool *pool, float *distances,
                                   double shares[LANDMARKS]) {
    const int32_t count = surface->vertex_count;
    edge_graph graph;
    step *nearest; /* for each vertex, a landmark and how far it is */
    LACE_TRY(build_graph(surface, pool, &graph));
    LACE_TAKE(pool, nearest, count);
    for (int32_t v = 0; v < count; v++)
        nearest[v] = (step){straight_distance(surface, surface->centre, v)};
    for (int32_t landmark = 0; landmark < LANDMARKS; landmark++, distances += count) {
        measure_from(&graph, farthest(nearest, count), distances);
        for (int32_t v = 0; v < count; v++)
            if (landmark == 0 || distances[v] < nearest[v].length)
                nearest[v] = (step){distances[v], landmark};
    }
    for (int32_t v = 0; v < count; v++)
        shares[nearest[v].vertex] += surface->vertex_areas[v] / surface->area;
    return LACE_OK;
}

lace_status lace_surface_geodesics(const lace_surface *surface, lace_pool *pool,
                                   lace_channels out) {
    const int64_t count = surface->vertex_count;
    if (count == 0) return LACE_OK;
    float *distances;
    double *values, shares[LANDMARKS] = {0};
    LACE_TAKE(pool, distances, LANDMARKS * count);
    LACE_TAKE(pool, values, LACE_GEODESIC_CHANNELS * count);
    LACE_TRY(place_landmarks(surface, pool, distances, shares));
    for (int64_t v = 0; v < count; v++) {
        double mean = 0, square = 0, largest = 0;
        for (int landmark = 0; landmark < LANDMARKS; landmark++) {
            const double distance = distances[landmark * count + v];
            mean += shares[landmark] * distance;
            square += shares[landmark] * distance * distance;
            largest = LACE_MAX(largest, distance);
        }
        const double row[] = {mean, sqrt(fmax(square - mean * mean, 0)), largest};
        memcpy(values + LACE_GEODESIC_CHANNELS * v, row, sizeof row);
    }
    lace_surface_average(surface, values, LACE_GEODESIC_CHANNELS, out);
    return LACE_OK;
}
