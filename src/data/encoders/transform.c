#include "data/encoders/transform.h"

#include <math.h>
#include <string.h>

const lace_field_spec lace_distortion_fields[] = {
    {"rotate", LACE_FIELD_REAL, offsetof(lace_distortion, rotate), .high = 180},
    {"zoom", LACE_FIELD_REAL, offsetof(lace_distortion, zoom), .high = 1},
    {"stretch", LACE_FIELD_REAL, offsetof(lace_distortion, stretch), .high = 1},
    {"shear", LACE_FIELD_REAL, offsetof(lace_distortion, shear), .high = 1},
    {"shift", LACE_FIELD_REAL, offsetof(lace_distortion, shift), .high = 1e6},
    {"flip", LACE_FIELD_BOOL, offsetof(lace_distortion, flip)},
    {NULL}};

lace_status lace_distortion_read(const json_t *augment, lace_distortion *limits,
                                 const lace_field_spec *own_fields, void *own) {
    const lace_field_spec *tables[] = {lace_distortion_fields, own_fields};
    LACE_TRY(lace_fields_check_keys(tables, LACE_COUNT_OF(tables), augment));
    LACE_TRY(lace_fields_read(lace_distortion_fields, augment, 2, limits));
    return lace_fields_read(own_fields, augment, 2, own);
}

lace_affine lace_affine_identity(int dims) {
    lace_affine map = {.dims = dims};
    for (int i = 0; i < dims; i++) map.matrix[i][i] = 1;
    return map;
}

void lace_affine_shift(lace_affine *map, int axis, double offset) { map->shift[axis] += offset; }

void lace_affine_scale(lace_affine *map, int axis, double factor) {
    for (int j = 0; j < map->dims; j++) map->matrix[axis][j] *= factor;
    map->shift[axis] *= factor;
}

static void shear(lace_affine *map, int axis, int by_axis, double factor) {
    for (int j = 0; j < map->dims; j++) map->matrix[axis][j] += factor * map->matrix[by_axis][j];
    map->shift[axis] += factor * map->shift[by_axis];
}

static void rotate_pair(double *from, double *to, double cosine, double sine) {
    const double old_from = *from;
    *from = cosine * old_from - sine * *to;
    *to = sine * old_from + cosine * *to;
}

void lace_affine_rotate(lace_affine *map, int from_axis, int to_axis, double radians) {
    const double cosine = cos(radians), sine = sin(radians);
    for (int j = 0; j < map->dims; j++)
        rotate_pair(&map->matrix[from_axis][j], &map->matrix[to_axis][j], cosine, sine);
    rotate_pair(&map->shift[from_axis], &map->shift[to_axis], cosine, sine);
}

/* The height of a regular simplex with edges 1 long. */
static double simplex_height(int dims) { return sqrt((dims + 1.0) / (2.0 * dims)); }

/* The lattice's basis vector k stands over the centroid of the simplex that the earlier ones span,
 * so the basis is triangular and back substitution inverts it. */
void lace_affine_to_lattice(lace_affine *map, int axes) {
    for (int axis = axes - 1; axis >= 0; axis--) {
        lace_affine_scale(map, axis, 1 / simplex_height(axis + 1));
        for (int later = axis + 1; later < axes; later++)
            shear(map, axis, later, -1.0 / (axis + 2));
    }
}

void lace_affine_to_middle(lace_affine *map, const lace_field *field, bool simplex) {
    if (!field->bounded) return;
    const int corners = simplex ? field->dims + 1 : 2;
    for (int axis = 0; axis < field->dims; axis++)
        lace_affine_shift(map, axis, (field->size[axis] - 1.0) / corners + 0.5);
}

double lace_field_room(const lace_field *field, int axes, bool simplex) {
    int32_t side = field->size[0];
    for (int axis = 1; axis < axes; axis++) side = LACE_MIN(side, field->size[axis]);
    return simplex ? side * 2 * simplex_height(field->dims) / (field->dims + 1) : side;
}

lace_affine lace_affine_onto_field(const lace_field *field, bool simplex) {
    lace_affine map = lace_affine_identity(field->dims);
    if (simplex) lace_affine_to_lattice(&map, field->dims);
    lace_affine_to_middle(&map, field, simplex);
    return map;
}

const char *const lace_overflow_names[] = {"shrink", "crop", NULL};

bool lace_network_may_overflow(const json_t *network) {
    const json_t *size = json_object_get(network, "size");
    const json_t *input = json_object_get(network, "input");
    const json_t *extent = json_object_get(input, "extent");
    const char *lattice = json_string_value(json_object_get(network, "lattice"));
    if (!size) return false;
    if (json_number_value(json_object_get(network, "dims")) != 2 ||
        (lattice && strcmp(lattice, "square") != 0) || json_object_get(input, "voxel"))
        return true;
    /* An "auto" size is not known yet, and counts as 0. */
    const double side = json_is_array(size) ? fmin(json_number_value(json_array_get(size, 0)),
                                                   json_number_value(json_array_get(size, 1)))
                                            : json_number_value(size);
    return extent && json_number_value(extent) >= side;
}

double lace_field_shrinkage(const lace_field *field, const lace_affine *onto, const double *point) {
    static const double margin = 1e-6; /* sites: the far edge itself is outside */
    double place[LACE_MAX_DIMS], factor = 1;
    lace_affine_apply(onto, point, place);
    for (int axis = 0; axis < onto->dims; axis++) {
        const double middle = onto->shift[axis], offset = place[axis] - middle;
        const double room = (offset < 0 ? middle : field->size[axis] - middle) - margin;
        if (fabs(offset) * factor > room) factor = room / fabs(offset);
    }
    return factor;
}

lace_status lace_field_check_length(const char *key, double length, int32_t room) {
    if (length <= room) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA,
                     "\"%s\" is %g sites, but the field has only %d; to keep just the middle of "
                     "each sample, set \"overflow\": \"crop\"",
                     key, length, room);
}

/* Gauss-Jordan elimination: the steps that undo `map` make up its inverse. */
bool lace_affine_invert(const lace_affine *map, lace_affine *inverse) {
    lace_affine left = *map;
    *inverse = lace_affine_identity(map->dims);
    for (int axis = 0; axis < map->dims; axis++)
        lace_affine_shift(inverse, axis, -map->shift[axis]);
    for (int axis = 0; axis < map->dims; axis++) {
        for (int row = axis + 1; row < map->dims; row++) {
            /* Adding each later row with the pivot's sign makes the pivot large. */
            const double sign = copysign(1, left.matrix[axis][axis] * left.matrix[row][axis]);
            shear(&left, axis, row, sign);
            shear(inverse, axis, row, sign);
        }
        const double factor = 1 / left.matrix[axis][axis];
        if (!isfinite(factor)) return false;
        lace_affine_scale(&left, axis, factor);
        lace_affine_scale(inverse, axis, factor);
        for (int row = 0; row < map->dims; row++) {
            if (row == axis) continue;
            const double entry = left.matrix[row][axis];
            shear(&left, row, axis, -entry);
            shear(inverse, row, axis, -entry);
        }
    }
    return true;
}

static double within(lace_random *random, double limit) {
    return lace_random_between(random, -limit, limit);
}

void lace_affine_distort(lace_affine *map, int axes, const lace_distortion *limits,
                         lace_random *random) {
    if (limits->flip && lace_random_below(random, 2)) lace_affine_scale(map, 1, -1);
    const double zoom = within(random, limits->zoom);
    for (int axis = 0; axis < axes; axis++)
        lace_affine_scale(map, axis, exp(zoom + within(random, limits->stretch)));
    const int sheared = (int)lace_random_below(random, axes);
    shear(map, sheared, (sheared + 1) % axes, within(random, limits->shear));
    lace_affine_rotate(map, 0, 1, within(random, limits->rotate) * M_PI / 180);
    for (int axis = 0; axis < axes; axis++)
        lace_affine_shift(map, axis, within(random, limits->shift));
}
