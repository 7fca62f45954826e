/* Collects the points and faces that a parser finds. All its memory is the pool's. */
#ifndef LACE_FORMATS_CLOUDS_SHAPE_BUILDER_H
#define LACE_FORMATS_CLOUDS_SHAPE_BUILDER_H

#include "base/pool.h"
#include "base/text.h"
#include "data/raw.h"
#include "formats/containers/scalar.h"

/* What a value in a point's record means. */
typedef enum lace_role {
    LACE_ROLE_X,
    LACE_ROLE_Y,
    LACE_ROLE_Z,
    LACE_ROLE_INTENSITY,
    LACE_ROLE_RED,
    LACE_ROLE_GREEN,
    LACE_ROLE_BLUE,
    LACE_ROLE_NORMAL_X,
    LACE_ROLE_NORMAL_Y,
    LACE_ROLE_NORMAL_Z,
    LACE_ROLE_RETURN,
    LACE_ROLE_RETURN_COUNT,
    LACE_ROLE_LABEL,
    LACE_ROLE_NONE, /* has a place in a point's values, so that parsers need not test for it */
    LACE_ROLE_COUNT
} lace_role;

/* The role of a property or column, by the names that common programs give them. */
lace_role lace_role_of(lace_span name);

/* Negative, missing and all-ones labels are the usual ways to say "none". */
static inline int32_t lace_label_of(double value) {
    return value >= 0 && value <= INT32_MAX ? (int32_t)value : -1;
}

/* Start from {pool}. Declare the roles, add points and faces in any order, then finish. */
typedef struct lace_shape_builder {
    lace_pool *pool;
    bool has[LACE_ROLE_COUNT];
    /* The values that stand for 1. At 0, intensity is kept as it is and the colours tell. */
    double full_intensity, full_color;

    int64_t points, point_capacity;
    double *xyz;
    float *intensity, *colors, *normals, *returns;
    int32_t *labels;

    int64_t faces, triangle_count, triangle_capacity;
    int32_t *triangles;
    int64_t corners; /* of the face under way */
    int32_t first_corner, last_corner;
} lace_shape_builder;

/* Declares `count` roles in a row. */
void lace_shape_declare(lace_shape_builder *builder, lace_role first, int count);
/* Declares a role stored as `type`, and gives it back; or LACE_ROLE_NONE if it is taken. */
lace_role lace_shape_declare_stored(lace_shape_builder *builder, lace_role role,
                                    lace_scalar_type type);
/* Makes room for a number of points, if it is known, once the roles are declared. */
lace_status lace_shape_reserve(lace_shape_builder *builder, int64_t points);
lace_status lace_shape_add_point(lace_shape_builder *builder, const double values[LACE_ROLE_COUNT]);

/* Polygons become fans of triangles. `vertex` counts from 0 among the file's `vertex_count`. */
lace_status lace_shape_add_corner(lace_shape_builder *builder, double vertex, int64_t vertex_count);
void lace_shape_end_face(lace_shape_builder *builder);

/* Sets the sample's shape and its kind: a mesh if it has faces, else a cloud. */
void lace_shape_finish(lace_shape_builder *builder, lace_raw *raw);

/* Divides by 1, 255 or 65535, whichever first holds them all. */
void lace_colors_to_unit(float *colors, int64_t count);

/* Gives the roles of columns without names, judging by the first point: x, y and z, then an
 * intensity if there are 4 or 5, or a normal or a colour if there are 6. */
void lace_roles_by_position(const double *first_point, int64_t count, lace_role *roles);

#endif
