/* What the encoders of clouds and meshes share: a shape's size, place and pose in the field, and
 * the list of its features. */
#ifndef LACE_DATA_ENCODERS_POSING_H
#define LACE_DATA_ENCODERS_POSING_H

#include "data/encoders/encoder.h"
#include "data/encoders/transform.h"
#include "data/encoders/vector3.h"

/* Members are named as their keys. */
typedef struct lace_posing {
    double voxel;  /* the side of a site in the file's units; or */
    double extent; /* the sites across a shape, whatever its size in the file */
    json_t *augment;
    /* From `augment`. */
    lace_distortion distortion;
    bool tumble; /* turned any way at all */
} lace_posing;

/* Checks the settings and sets the encoder's `voxel`. `own_fields` are the encoder's further keys
 * of "augment", read into its settings; the table may be NULL. */
lace_status lace_posing_configure(lace_posing *posing, const lace_field_spec *own_fields,
                                  lace_encoder *encoder);

/* Whether shapes are moved to the middle of the field, and not left where their file puts them. */
static inline bool lace_posing_centres(const lace_posing *posing, const lace_encoder *encoder) {
    return encoder->field.bounded || posing->voxel == 0;
}

/* Maps the file's coordinates to the posed shape's, in which a site's side is the encoder's
 * `voxel`. A shape fitted to an extent has radius 1. `augment` may be NULL. */
lace_affine lace_posing_map(const lace_posing *posing, const lace_encoder *encoder, lace_v3 centre,
                            double radius, lace_random *augment);
/* Maps posed coordinates to those whose site is floor(position / voxel). */
lace_affine lace_posing_on_field(const lace_encoder *encoder);

static inline lace_v3 lace_map_point(const lace_affine *map, lace_v3 point) {
    lace_v3 image = point;
    lace_affine_apply(map, point.at, image.at);
    return image;
}

/* The map of normals that goes with a map of points. Its images need scaling to length 1. */
lace_affine lace_map_of_normals(const lace_affine *map);

enum { LACE_MOST_FEATURES = 16 };

typedef struct lace_feature_list {
    int32_t count;
    int32_t kinds[LACE_MOST_FEATURES]; /* positions in the encoder's names */
} lace_feature_list;

/* Reads "features", a list of `names`, which end with NULL. Without it, takes the first name. */
lace_status lace_feature_list_read(const json_t *features, const char *const *names,
                                   lace_feature_list *list);

/* Whether an "input" section has this among its "features". */
bool lace_input_lists_feature(const json_t *input, const char *name);

/* Where one feature goes in a table with a row for each point or triangle. */
typedef struct lace_channels {
    float *first;
    int32_t stride;
} lace_channels;

static inline float *lace_channels_at(lace_channels channels, int64_t row) {
    return channels.first + row * channels.stride;
}

#endif
