#include "data/encoders/posing.h"

#include <string.h>

static const lace_field_spec tumble_fields[] = {
    {"tumble", LACE_FIELD_BOOL, offsetof(lace_posing, tumble)}, {NULL}};

static lace_status read_augment(lace_posing *posing, const lace_field_spec *own_fields,
                                void *settings) {
    const lace_field_spec *tables[] = {lace_distortion_fields, tumble_fields, own_fields};
    const json_t *augment = posing->augment;
    LACE_TRY(lace_fields_check_keys(tables, LACE_COUNT_OF(tables), augment));
    LACE_TRY(lace_fields_read(lace_distortion_fields, augment, 3, &posing->distortion));
    LACE_TRY(lace_fields_read(tumble_fields, augment, 3, posing));
    return lace_fields_read(own_fields, augment, 3, settings);
}

lace_status lace_posing_configure(lace_posing *posing, const lace_field_spec *own_fields,
                                  lace_encoder *encoder) {
    const lace_field *field = &encoder->field;
    LACE_TRY_IN(read_augment(posing, own_fields, encoder->settings), "augment");
    if (posing->voxel > 0 && posing->extent > 0)
        return LACE_FAIL(LACE_ERROR_DATA, "give \"voxel\" or \"extent\", not both");
    if (posing->voxel == 0 && posing->extent == 0) {
        if (!field->bounded)
            return LACE_FAIL(LACE_ERROR_DATA,
                             "a network without a \"size\" needs \"voxel\", the side of a site in "
                             "the file's units, or \"extent\", the sites across a shape");
        /* Half a site is spared on each side, so that rounding loses nothing. */
        posing->extent = fmax(lace_field_room(field, field->dims, encoder->simplex) - 1, 0.1);
    }
    encoder->voxel = posing->voxel > 0 ? posing->voxel : 2 / posing->extent;
    return LACE_OK;
}

/* Euler angles, with the tilt drawn so that every direction is as likely. */
static void tumble(lace_affine *map, lace_random *random) {
    lace_affine_rotate(map, 0, 1, lace_random_between(random, -M_PI, M_PI));
    lace_affine_rotate(map, 2, 0, acos(lace_random_between(random, -1, 1)));
    lace_affine_rotate(map, 0, 1, lace_random_between(random, -M_PI, M_PI));
}

static void shift(lace_affine *map, lace_v3 offset, double factor) {
    for (int axis = 0; axis < 3; axis++) lace_affine_shift(map, axis, factor * offset.at[axis]);
}

static void scale(lace_affine *map, double factor) {
    for (int axis = 0; axis < 3; axis++) lace_affine_scale(map, axis, factor);
}

lace_affine lace_posing_map(const lace_posing *posing, const lace_encoder *encoder, lace_v3 centre,
                            double radius, lace_random *augment) {
    const bool centres = lace_posing_centres(posing, encoder);
    lace_affine map = lace_affine_identity(3);
    if (!centres && !augment) return map;
    shift(&map, centre, -1);
    if (posing->voxel == 0 && isnormal(radius)) scale(&map, 1 / radius);
    if (augment) {
        lace_distortion limits = posing->distortion;
        limits.shift *= encoder->voxel;
        if (posing->tumble) tumble(&map, augment);
        lace_affine_distort(&map, 3, &limits, augment);
    }
    if (!centres) shift(&map, centre, 1);
    return map;
}

lace_affine lace_posing_on_field(const lace_encoder *encoder) {
    lace_affine map = lace_affine_identity(3), middle = map;
    if (encoder->simplex) lace_affine_to_lattice(&map, encoder->field.dims);
    lace_affine_to_middle(&middle, &encoder->field, encoder->simplex);
    shift(&map, lace_v3_row(middle.shift, 0), encoder->voxel);
    return map;
}

/* The inverse of the transpose, up to a positive factor. */
lace_affine lace_map_of_normals(const lace_affine *map) {
    lace_affine normals = lace_affine_identity(3);
    for (int i = 0; i < 3; i++) {
        const lace_v3 cofactors = lace_v3_cross(lace_v3_row(map->matrix[(i + 1) % 3], 0),
                                                lace_v3_row(map->matrix[(i + 2) % 3], 0));
        const double determinant = lace_v3_dot(cofactors, lace_v3_row(map->matrix[i], 0));
        for (int j = 0; j < 3; j++)
            normals.matrix[i][j] = determinant < 0 ? -cofactors.at[j] : cofactors.at[j];
    }
    return normals;
}

lace_status lace_feature_list_read(const json_t *features, const char *const *names,
                                   lace_feature_list *list) {
    *list = (lace_feature_list){.count = 1};
    if (!features) return LACE_OK;
    const size_t count = json_array_size(features);
    if (count == 0 || count > LACE_MOST_FEATURES)
        return LACE_FAIL(LACE_ERROR_DATA, "\"features\" must be a list of 1 to %d names",
                         LACE_MOST_FEATURES);
    const lace_field_spec choice[] = {{"features", LACE_FIELD_CHOICE, .choices = names}, {NULL}};
    for (list->count = 0; list->count < (int32_t)count; list->count++) {
        json_t *one = json_pack("{sO}", "features", json_array_get(features, (size_t)list->count));
        if (!one) return LACE_FAIL(LACE_ERROR_MEMORY, "out of memory");
        const lace_status status = lace_fields_read(choice, one, 3, &list->kinds[list->count]);
        json_decref(one);
        LACE_TRY(status);
    }
    return LACE_OK;
}

bool lace_input_lists_feature(const json_t *input, const char *name) {
    const json_t *features = json_object_get(input, "features");
    for (size_t i = 0; i < json_array_size(features); i++) {
        const char *listed = json_string_value(json_array_get(features, i));
        if (listed && strcmp(listed, name) == 0) return true;
    }
    return false;
}
