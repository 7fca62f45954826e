#include "data/encoders/cloud_encoder.h"

#include "data/encoders/cloud_features.h"

typedef struct cloud_settings {
    lace_posing posing;
    lace_cloud_features features;
    json_t *labels, *origin;
    lace_label_map map;
    lace_v3 origin_point;
    /* From "augment". */
    double crop, drop, jitter, noise;
} cloud_settings;

static const lace_field_spec cloud_fields[] = {
    {"voxel", LACE_FIELD_REAL, offsetof(cloud_settings, posing.voxel), .high = 1e12},
    {"extent", LACE_FIELD_REAL, offsetof(cloud_settings, posing.extent), .high = 1e6},
    {"origin", LACE_FIELD_JSON, offsetof(cloud_settings, origin)},
    {"features", LACE_FIELD_JSON, offsetof(cloud_settings, features.features)},
    {"defaults", LACE_FIELD_JSON, offsetof(cloud_settings, features.defaults)},
    {"height_columns", LACE_FIELD_JSON, offsetof(cloud_settings, features.height_columns)},
    {"labels", LACE_FIELD_JSON, offsetof(cloud_settings, labels)},
    {"numbered_from", LACE_FIELD_INT, offsetof(cloud_settings, map.numbered_from), -1, 0, 1},
    {"augment", LACE_FIELD_JSON, offsetof(cloud_settings, posing.augment)},
    {NULL}};

static const lace_field_spec augment_fields[] = {
    {"crop", LACE_FIELD_REAL, offsetof(cloud_settings, crop), .high = 1e12},
    {"drop", LACE_FIELD_REAL, offsetof(cloud_settings, drop), .high = 1},
    {"jitter", LACE_FIELD_REAL, offsetof(cloud_settings, jitter), .high = 100},
    {"noise", LACE_FIELD_REAL, offsetof(cloud_settings, noise), .high = 1},
    {NULL}};

static lace_status read_origin(cloud_settings *settings) {
    bool valid = !settings->origin || json_array_size(settings->origin) == 3;
    for (size_t axis = 0; valid && axis < json_array_size(settings->origin); axis++) {
        valid = json_is_number(json_array_get(settings->origin, axis));
        settings->origin_point.at[axis] = json_number_value(json_array_get(settings->origin, axis));
    }
    return valid ? LACE_OK : LACE_FAIL(LACE_ERROR_DATA, "\"origin\" must be a list of 3 numbers");
}

static lace_status configure_cloud(lace_encoder *encoder, const lace_raw *example) {
    (void)example;
    cloud_settings *settings = encoder->settings;
    if (encoder->field.dims != 2 && encoder->field.dims != 3)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "clouds need \"dims\" 3, or 2 to be seen from above, not %d",
                         encoder->field.dims);
    LACE_TRY(lace_posing_configure(&settings->posing, augment_fields, encoder));
    LACE_TRY(read_origin(settings));
    LACE_TRY(lace_cloud_features_configure(&settings->features, &encoder->channels));
    return lace_label_map_read(settings->labels, &settings->map, &encoder->classes);
}

static void release_cloud(lace_encoder *encoder) {
    lace_label_map_free(&((cloud_settings *)encoder->settings)->map);
}

static void keep(lace_posed_cloud *cloud, int64_t *kept, int64_t i) {
    cloud->rows[*kept] = cloud->rows[i];
    cloud->points[(*kept)++] = cloud->points[i];
}

static lace_status take_finite(const lace_shape *shape, lace_v3 origin, lace_pool *scratch,
                               lace_posed_cloud *cloud) {
    *cloud = (lace_posed_cloud){.shape = shape};
    LACE_TAKE(scratch, cloud->rows, shape->points);
    LACE_TAKE(scratch, cloud->points, shape->points);
    for (int64_t row = 0; row < shape->points; row++) {
        const lace_v3 point = lace_v3_minus(lace_v3_row(shape->xyz, row), origin);
        cloud->rows[cloud->count] = row;
        cloud->points[cloud->count] = point;
        cloud->count += lace_v3_finite(point);
    }
    return LACE_OK;
}

/* Keeps a square about a random point, and thins it by a random share. */
static void crop_and_drop(const cloud_settings *settings, lace_random *random,
                          lace_posed_cloud *cloud) {
    if (cloud->count == 0) return;
    const lace_v3 middle = cloud->points[lace_random_below(random, cloud->count)];
    const double half = settings->crop > 0 ? settings->crop / 2 : INFINITY;
    const double share = lace_random_between(random, 0, settings->drop);
    int64_t kept = 0;
    for (int64_t i = 0; i < cloud->count; i++) {
        const lace_v3 offset = lace_v3_minus(cloud->points[i], middle);
        if (fabs(offset.at[0]) > half || fabs(offset.at[1]) > half) continue;
        if (share == 0 || lace_random_unit(random) >= share) keep(cloud, &kept, i);
    }
    cloud->count = kept;
}

static lace_affine choose_pose(const lace_encoder *encoder, const lace_posed_cloud *cloud,
                               lace_random *augment) {
    const cloud_settings *settings = encoder->settings;
    lace_v3 centre = {{0}};
    double radius = 0;
    for (int64_t i = 0; i < cloud->count; i++)
        centre = lace_v3_add(centre, 1.0 / (double)cloud->count, cloud->points[i]);
    for (int64_t i = 0; i < cloud->count && settings->posing.voxel == 0; i++)
        radius = fmax(radius, lace_v3_length(lace_v3_minus(cloud->points[i], centre)));
    return lace_posing_map(&settings->posing, encoder, centre, radius, augment);
}

static void apply_pose(double jitter, lace_random *augment, lace_posed_cloud *cloud) {
    for (int64_t i = 0; i < cloud->count; i++) {
        cloud->points[i] = lace_map_point(&cloud->pose, cloud->points[i]);
        for (int axis = 0; augment && jitter > 0 && axis < 3; axis++)
            cloud->points[i].at[axis] += lace_random_between(augment, -jitter, jitter);
    }
}

static bool in_field(const lace_encoder *encoder, lace_v3 position) {
    const lace_field *field = &encoder->field;
    for (int axis = 0; axis < field->dims; axis++) {
        const double site = position.at[axis] / encoder->voxel;
        if (field->bounded ? !(site >= 0 && site < field->size[axis]) : !(fabs(site) < INT32_MAX))
            return false;
    }
    return true;
}

/* Writes the positions for the device. A bounded field cuts off the points beyond it. */
static lace_status place(const lace_encoder *encoder, lace_posed_cloud *cloud, double *positions) {
    const lace_affine on_field = lace_posing_on_field(encoder);
    int64_t kept = 0;
    for (int64_t i = 0; i < cloud->count; i++) {
        const lace_v3 position = lace_map_point(&on_field, cloud->points[i]);
        if (in_field(encoder, position)) {
            for (int axis = 0; axis < encoder->field.dims; axis++) *positions++ = position.at[axis];
            keep(cloud, &kept, i);
        } else if (!encoder->field.bounded) {
            const double *xyz = cloud->shape->xyz + 3 * cloud->rows[i];
            return LACE_FAIL(LACE_ERROR_DATA,
                             "the point (%.10g, %.10g, %.10g) is over 2^31 voxels from the origin; "
                             "give an \"origin\" near the cloud, or a larger \"voxel\"",
                             xyz[0], xyz[1], xyz[2]);
        }
    }
    cloud->count = kept;
    return LACE_OK;
}

/* Multiplies each channel by a factor of its own, as another sensor or day would. */
static void vary_channels(double noise, lace_random *random, int64_t rows, lace_channels channels) {
    for (int32_t c = 0; c < channels.stride; c++) {
        const float factor = (float)exp(lace_random_between(random, -noise, noise));
        for (int64_t i = 0; i < rows; i++) lace_channels_at(channels, i)[c] *= factor;
    }
}

static lace_status encode_cloud(const lace_encoder *encoder, const lace_raw *raw,
                                lace_random *augment, lace_pool *scratch, lace_encoded *encoded) {
    const cloud_settings *settings = encoder->settings;
    lace_posed_cloud cloud;
    LACE_TRY(take_finite(&raw->shape, settings->origin_point, scratch, &cloud));
    const int64_t dropped = raw->shape.points - cloud.count;
    cloud.pose = choose_pose(encoder, &cloud, augment);
    if (augment) crop_and_drop(settings, augment, &cloud);
    apply_pose(settings->jitter * encoder->voxel, augment, &cloud);

    double *positions;
    lace_channels channels = {.stride = encoder->channels};
    int32_t *labels = NULL;
    LACE_TAKE(scratch, positions, cloud.count * encoder->field.dims);
    LACE_TRY(place(encoder, &cloud, positions));
    LACE_TAKE(scratch, channels.first, cloud.count * encoder->channels);
    LACE_TRY(lace_cloud_features_write(&settings->features, &cloud, scratch, channels));
    if (augment && settings->noise > 0)
        vary_channels(settings->noise, augment, cloud.count, channels);
    if (raw->shape.labels) {
        LACE_TAKE(scratch, labels, cloud.count);
        lace_label_map_apply(&settings->map, &raw->shape, cloud.rows, cloud.count, labels);
    }
    *encoded = (lace_encoded){.rows = cloud.count,
                              .points = positions,
                              .features = channels.first,
                              .labels = labels,
                              .file_rows = cloud.rows,
                              .dropped = dropped};
    return LACE_OK;
}

const lace_label_map *lace_cloud_label_map(const lace_encoder *encoder) {
    return &((const cloud_settings *)encoder->settings)->map;
}

double lace_cloud_margin(const lace_encoder *encoder, int64_t reach) {
    const cloud_settings *settings = encoder->settings;
    if (lace_posing_centres(&settings->posing, encoder)) return INFINITY;
    /* A step along each axis of the simplex lattice moves x by 1 + 1/2 + 1/2. One site is added
     * for the width of a site, and one for rounding. */
    const double sites = (double)(reach + 2) * (encoder->simplex ? 2 : 1);
    return sites * encoder->voxel + lace_cloud_features_reach(&settings->features);
}

const lace_encoder_type lace_cloud_encoder = {.name = "cloud",
                                              .kind = LACE_RAW_CLOUD,
                                              .fields = cloud_fields,
                                              .settings_bytes = sizeof(cloud_settings),
                                              .configure = configure_cloud,
                                              .encode = encode_cloud,
                                              .release = release_cloud};
