/* Affine maps that carry a sample into a network's field: posing, augmentation and the lattice.
 * A position belongs to the site floor(position). */
#ifndef LACE_DATA_ENCODERS_TRANSFORM_H
#define LACE_DATA_ENCODERS_TRANSFORM_H

#include "backend/sites.h"
#include "base/fields.h"
#include "base/random.h"

typedef struct lace_affine {
    int32_t dims;
    double matrix[LACE_MAX_DIMS][LACE_MAX_DIMS], shift[LACE_MAX_DIMS];
} lace_affine;

lace_affine lace_affine_identity(int dims);

/* Each of these adds a step after those that the map already takes. */
void lace_affine_shift(lace_affine *map, int axis, double offset);
void lace_affine_scale(lace_affine *map, int axis, double factor);
void lace_affine_rotate(lace_affine *map, int from_axis, int to_axis, double radians);
/* Turns the first `axes` axes into coordinates of the simplex lattice, whose edges are 1 long. */
void lace_affine_to_lattice(lace_affine *map, int axes);
/* Moves the origin to the middle of a bounded field or, on the simplex lattice, of the triangle or
 * tetrahedron that the network sees of it. An unbounded field has its middle at the origin. */
void lace_affine_to_middle(lace_affine *map, const lace_field *field, bool simplex);

/* False if the map flattens space. */
bool lace_affine_invert(const lace_affine *map, lace_affine *inverse);

static inline void lace_affine_apply(const lace_affine *map, const double *point, double *image) {
    for (int i = 0; i < map->dims; i++) {
        image[i] = map->shift[i];
        for (int j = 0; j < map->dims; j++) image[i] += map->matrix[i][j] * point[j];
    }
}

/* The diameter of the largest ball that fits in the part of a bounded field that the network
 * sees, counting its first `axes` axes. */
double lace_field_room(const lace_field *field, int axes, bool simplex);

/* From sites about the middle to places in the field. */
lace_affine lace_affine_onto_field(const lace_field *field, bool simplex);

/* What becomes of a plain sample that is larger than a bounded field: the key "overflow". */
typedef enum lace_overflow { LACE_OVERFLOW_UNSAID = -1, LACE_SHRINK, LACE_CROP } lace_overflow;
extern const char *const lace_overflow_names[];

/* An encoder's first revision crops unless told otherwise. */
static inline bool lace_overflow_shrinks(lace_overflow said, int32_t revision,
                                         const lace_field *field) {
    return field->bounded && (said == LACE_OVERFLOW_UNSAID ? revision > 1 : said == LACE_SHRINK);
}

/* False if the plain drawings or pictures of this network are sure to fit its field. */
bool lace_network_may_overflow(const json_t *network);
/* The factor, at most 1, that brings a point within the field; `onto` is lace_affine_onto_field. */
double lace_field_shrinkage(const lace_field *field, const lace_affine *onto, const double *point);
/* Fails if samples that are `length` sites long, as `key` asks, could never fit. */
lace_status lace_field_check_length(const char *key, double length, int32_t room);

/* The limits of a random affine map; members are named as their keys. Each is drawn uniformly
 * within plus and minus its limit. */
typedef struct lace_distortion {
    double rotate;  /* degrees, in the plane of the first two axes */
    double zoom;    /* the logarithm of a factor for all axes */
    double stretch; /* the same, for each axis */
    double shear;
    double shift; /* sites */
    bool flip;    /* mirrors the second axis half of the time */
} lace_distortion;

extern const lace_field_spec lace_distortion_fields[];

/* Reads "augment", which may be NULL, into a distortion and an encoder's `own` further limits. */
lace_status lace_distortion_read(const json_t *augment, lace_distortion *limits,
                                 const lace_field_spec *own_fields, void *own);

/* Adds a random distortion of the first `axes` axes, about the origin. */
void lace_affine_distort(lace_affine *map, int axes, const lace_distortion *limits,
                         lace_random *random);

#endif
