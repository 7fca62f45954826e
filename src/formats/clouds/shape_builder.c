#include "formats/clouds/shape_builder.h"

#include <math.h>
#include <string.h>

enum { FIRST_CAPACITY = 1024, MOST_ALIASES = 10 };

static const char *const role_names[LACE_ROLE_NONE][MOST_ALIASES] = {
    [LACE_ROLE_X] = {"x", "easting", "east"},
    [LACE_ROLE_Y] = {"y", "northing", "north"},
    [LACE_ROLE_Z] = {"z", "elevation", "altitude", "height"},
    [LACE_ROLE_INTENSITY] = {"intensity", "intensities", "i", "remission", "reflectance",
                             "reflectivity"},
    [LACE_ROLE_RED] = {"red", "r", "diffuse_red"},
    [LACE_ROLE_GREEN] = {"green", "g", "diffuse_green"},
    [LACE_ROLE_BLUE] = {"blue", "b", "diffuse_blue"},
    [LACE_ROLE_NORMAL_X] = {"nx", "normal_x", "normalx"},
    [LACE_ROLE_NORMAL_Y] = {"ny", "normal_y", "normaly"},
    [LACE_ROLE_NORMAL_Z] = {"nz", "normal_z", "normalz"},
    [LACE_ROLE_RETURN] = {"return_number", "returnnumber"},
    [LACE_ROLE_RETURN_COUNT] = {"number_of_returns", "numberofreturns"},
    [LACE_ROLE_LABEL] = {"label", "labels", "class", "classification", "class_id", "semantic",
                         "sem_class", "semantic_label", "segment"},
};

lace_role lace_role_of(lace_span name) {
    static const char cloudcompare_prefix[] = "scalar_";
    if (lace_span_starts_with(name, cloudcompare_prefix)) name.begin += strlen(cloudcompare_prefix);
    for (int role = 0; role < LACE_ROLE_NONE; role++)
        for (const char *const *alias = role_names[role]; *alias; alias++)
            if (lace_span_is(name, *alias)) return (lace_role)role;
    return LACE_ROLE_NONE;
}

void lace_roles_by_position(const double *first_point, int64_t count, lace_role *roles) {
    static const double unit_tolerance = 0.01;
    for (int64_t i = 0; i < count; i++) roles[i] = i < 3 ? (lace_role)i : LACE_ROLE_NONE;
    if (count == 4 || count == 5) roles[3] = LACE_ROLE_INTENSITY;
    if (count != 6) return;
    const double *v = first_point + 3;
    const bool normal = fabs(hypot(hypot(v[0], v[1]), v[2]) - 1) < unit_tolerance;
    for (int i = 0; i < 3; i++) roles[3 + i] = (normal ? LACE_ROLE_NORMAL_X : LACE_ROLE_RED) + i;
}

void lace_shape_declare(lace_shape_builder *builder, lace_role first, int count) {
    for (int i = 0; i < count; i++) builder->has[first + i] = true;
}

lace_role lace_shape_declare_stored(lace_shape_builder *builder, lace_role role,
                                    lace_scalar_type type) {
    if (builder->has[role]) return LACE_ROLE_NONE;
    builder->has[role] = true;
    if (type.kind == LACE_SCALAR_UNSIGNED && type.bytes <= 2) {
        const double full = type.bytes == 1 ? UINT8_MAX : UINT16_MAX;
        if (role == LACE_ROLE_INTENSITY) builder->full_intensity = full;
        if (role == LACE_ROLE_RED) builder->full_color = full;
    }
    return role;
}

static bool has_all(const lace_shape_builder *builder, lace_role first, int count) {
    for (int i = 0; i < count; i++)
        if (!builder->has[first + i]) return false;
    return true;
}

/* Moves the first `used` items of the array at `address` to a block with room for `capacity`. */
static lace_status enlarge(lace_pool *pool, void *address, int64_t used, int64_t capacity,
                           size_t item_bytes) {
    void *old, *larger = lace_pool_take(pool, capacity, item_bytes);
    if (!larger) return LACE_ERROR_MEMORY;
    memcpy(&old, address, sizeof old);
    if (old) memcpy(larger, old, (size_t)used * item_bytes);
    lace_pool_give(pool, old);
    memcpy(address, &larger, sizeof larger);
    return LACE_OK;
}

lace_status lace_shape_reserve(lace_shape_builder *builder, int64_t points) {
    if (!has_all(builder, LACE_ROLE_X, 3))
        return LACE_FAIL(LACE_ERROR_DATA, "the points need values named x, y and z");
    const struct {
        void *address;
        lace_role first;
        int count;
        size_t bytes;
    } arrays[] = {{&builder->xyz, LACE_ROLE_X, 3, sizeof(double)},
                  {&builder->intensity, LACE_ROLE_INTENSITY, 1, sizeof(float)},
                  {&builder->colors, LACE_ROLE_RED, 3, sizeof(float)},
                  {&builder->normals, LACE_ROLE_NORMAL_X, 3, sizeof(float)},
                  {&builder->returns, LACE_ROLE_RETURN, 2, sizeof(float)},
                  {&builder->labels, LACE_ROLE_LABEL, 1, sizeof(int32_t)}};
    for (int i = 0; i < LACE_COUNT_OF(arrays); i++)
        if (has_all(builder, arrays[i].first, arrays[i].count))
            LACE_TRY(enlarge(builder->pool, arrays[i].address, builder->points, points,
                             arrays[i].bytes * (size_t)arrays[i].count));
    builder->point_capacity = points;
    return LACE_OK;
}

static void store(float *array, int64_t point, const double *values, int count) {
    for (int i = 0; array && i < count; i++) array[point * count + i] = (float)values[i];
}

lace_status lace_shape_add_point(lace_shape_builder *builder,
                                 const double values[LACE_ROLE_COUNT]) {
    const int64_t point = builder->points;
    if (point == builder->point_capacity)
        LACE_TRY(lace_shape_reserve(builder, LACE_MAX(2 * point, FIRST_CAPACITY)));
    memcpy(builder->xyz + 3 * point, values + LACE_ROLE_X, 3 * sizeof(double));
    store(builder->intensity, point, values + LACE_ROLE_INTENSITY, 1);
    store(builder->colors, point, values + LACE_ROLE_RED, 3);
    store(builder->normals, point, values + LACE_ROLE_NORMAL_X, 3);
    store(builder->returns, point, values + LACE_ROLE_RETURN, 2);
    if (builder->labels) builder->labels[point] = lace_label_of(values[LACE_ROLE_LABEL]);
    builder->points++;
    return LACE_OK;
}

lace_status lace_shape_add_corner(lace_shape_builder *builder, double vertex,
                                  int64_t vertex_count) {
    if (!(vertex >= 0 && vertex < (double)vertex_count && vertex == floor(vertex)))
        return LACE_FAIL(LACE_ERROR_DATA, "a face uses vertex %g, but they run from 0 to %lld",
                         vertex, (long long)vertex_count - 1);
    if (vertex > INT32_MAX)
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED, "a mesh may have %d vertices", INT32_MAX);
    if (builder->corners == 0) builder->first_corner = (int32_t)vertex;
    if (builder->corners >= 2) {
        const int64_t count = builder->triangle_count;
        if (count == builder->triangle_capacity) {
            builder->triangle_capacity = LACE_MAX(2 * count, FIRST_CAPACITY);
            LACE_TRY(enlarge(builder->pool, &builder->triangles, count, builder->triangle_capacity,
                             3 * sizeof(int32_t)));
        }
        const int32_t triangle[3] = {builder->first_corner, builder->last_corner, (int32_t)vertex};
        memcpy(builder->triangles + 3 * builder->triangle_count++, triangle, sizeof triangle);
    }
    builder->last_corner = (int32_t)vertex;
    builder->corners++;
    return LACE_OK;
}

void lace_shape_end_face(lace_shape_builder *builder) {
    builder->faces++;
    builder->corners = 0;
}

static double likely_full_color(const float *colors, int64_t count) {
    float largest = 0;
    for (int64_t i = 0; i < count; i++)
        if (colors[i] > largest) largest = colors[i];
    return largest <= 1 ? 1 : largest <= UINT8_MAX ? UINT8_MAX : UINT16_MAX;
}

static void divide(float *values, int64_t count, double full) {
    for (int64_t i = 0; i < count; i++) values[i] /= (float)full;
}

void lace_colors_to_unit(float *colors, int64_t count) {
    divide(colors, count, likely_full_color(colors, count));
}

void lace_shape_finish(lace_shape_builder *builder, lace_raw *raw) {
    const int64_t points = builder->points;
    if (builder->intensity && builder->full_intensity > 0)
        divide(builder->intensity, points, builder->full_intensity);
    if (builder->colors && builder->full_color > 0)
        divide(builder->colors, 3 * points, builder->full_color);
    else if (builder->colors)
        lace_colors_to_unit(builder->colors, 3 * points);
    raw->kind = builder->faces > 0 ? LACE_RAW_MESH : LACE_RAW_CLOUD;
    raw->shape = (lace_shape){.points = points,
                              .xyz = builder->xyz,
                              .intensity = builder->intensity,
                              .colors = builder->colors,
                              .normals = builder->normals,
                              .returns = builder->returns,
                              .labels = builder->labels,
                              .faces = builder->faces,
                              .triangle_count = builder->triangle_count,
                              .triangles = builder->triangles};
}
