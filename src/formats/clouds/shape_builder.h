/* Collects the points and faces that a parser finds. All its memory is the pool's. */
#ifndef LACE_FORMATS_CLOUDS_SHAPE_BUILDER_H
#define LACE_FORMATS_CLOUDS_SHAPE_BUILDER_H

#include "formats/clouds/units.h"
#include "formats/format.h"

enum { LACE_MOST_SAMPLE_KEYS = 3 }; /* as a run, a block and an event */

enum { LACE_MOST_EXTRAS = 16 };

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
    LACE_ROLE_EXTRA, /* the first of the columns that only a network's names give a meaning */
    /* The first of the keys that together name a point's sample. */
    LACE_ROLE_SAMPLE = LACE_ROLE_EXTRA + LACE_MOST_EXTRAS,
    /* This has a place in a point's values, so that parsers need not test for it. */
    LACE_ROLE_NONE = LACE_ROLE_SAMPLE + LACE_MOST_SAMPLE_KEYS,
    LACE_ROLE_COUNT
} lace_role;

/* How sure it is that a column tells samples apart. */
typedef enum lace_sample_sign {
    LACE_SAMPLES_ASKED,
    LACE_SAMPLES_NAMED,   /* as by "event_id" */
    LACE_SAMPLES_DOUBTFUL /* as by "frame", which may also number the parts of one scene */
} lace_sample_sign;

/* Start from {pool, options}. Declare the roles, add points and faces in any order, then finish. */
typedef struct lace_shape_builder {
    lace_pool *pool;
    const lace_open_options *options;
    bool has[LACE_ROLE_COUNT];
    /* The values that stand for 1. At 0, intensity is kept as it is and the colours tell. */
    double full_intensity, full_color;
    bool wide_colors; /* they are stored in 16 bits, of which they may use only 8 */
    lace_units units;
    lace_span sample_name;
    lace_sample_sign sample_sign;
    /* The options' wanted columns that are there: the role of each, and its classes if any. */
    uint64_t extra_mask;
    int32_t extra_count;
    lace_role extra_roles[LACE_MOST_EXTRAS];
    const json_t *extra_classes[LACE_MOST_EXTRAS];

    int64_t points, point_capacity;
    double *xyz, *sample_keys, *extras;
    float *intensity, *colors, *normals, *returns;
    int32_t *labels;

    int64_t faces, triangle_count, triangle_capacity;
    int32_t *triangles;
    int64_t corners; /* of the face under way */
    int32_t first_corner, last_corner;
} lace_shape_builder;

/* Declares `count` roles in a row. */
void lace_shape_declare(lace_shape_builder *builder, lace_role first, int count);
/* Makes room for a number of points, if it is known, once the roles are declared. */
lace_status lace_shape_reserve(lace_shape_builder *builder, int64_t points);
lace_status lace_shape_add_point(lace_shape_builder *builder, const double values[LACE_ROLE_COUNT]);

/* Polygons become fans of triangles. `vertex` counts from 0 among the file's `vertex_count`. */
lace_status lace_shape_add_corner(lace_shape_builder *builder, double vertex, int64_t vertex_count);
void lace_shape_end_face(lace_shape_builder *builder);

/* Sets the sample's shape and its kind: a mesh if it has faces, else a cloud. */
lace_status lace_shape_finish(lace_shape_builder *builder, lace_raw *raw);

/* Negative, missing and all-ones labels are the usual ways to say "none". Fractions are refused. */
lace_status lace_label_of(double value, int32_t *label);
/* Divides by 1, 255 or 65535, whichever first holds them all. */
void lace_colors_to_unit(float *colors, int64_t count);

#endif
