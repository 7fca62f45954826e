#include "data/encoders/cloud_features.h"

#include "data/encoders/cell_table.h"

#include <string.h>

/* Those from INTENSITY on come from the file, and may be missing. */
typedef enum feature { ONE, X, Y, Z, RANGE, HEIGHT, INTENSITY, COLOR, NORMAL, RETURNS } feature;

static const char *const feature_names[] = {
    "one", "x", "y", "z", "range", "height", "intensity", "color", "normal", "returns", NULL};

static int32_t width_of(const lace_cloud_features *features, feature kind) {
    switch (kind) {
    case HEIGHT: return features->height_count;
    case COLOR:
    case NORMAL: return 3;
    case RETURNS: return 2;
    default: return 1;
    }
}

static const float *stored_values(const lace_shape *shape, feature kind) {
    switch (kind) {
    case INTENSITY: return shape->intensity;
    case COLOR: return shape->colors;
    case NORMAL: return shape->normals;
    default: return shape->returns;
    }
}

static lace_status read_height_columns(lace_cloud_features *features) {
    const size_t count = json_array_size(features->height_columns);
    bool valid = count > 0 && count <= LACE_MOST_HEIGHTS;
    for (size_t i = 0; valid && i < count; i++) {
        features->height_widths[i] = json_number_value(json_array_get(features->height_columns, i));
        valid = features->height_widths[i] > 0;
    }
    if (!valid)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "the feature \"height\" needs \"height_columns\": 1 to %d widths above 0, "
                         "such as [2, 10]",
                         LACE_MOST_HEIGHTS);
    features->height_count = (int32_t)count;
    return LACE_OK;
}

static lace_status check_defaults(const json_t *defaults) {
    static const double largest = 1e30;
    lace_field_spec table[RETURNS - INTENSITY + 2] = {{NULL}};
    for (int kind = INTENSITY; kind <= RETURNS; kind++)
        table[kind - INTENSITY] = (lace_field_spec){feature_names[kind], LACE_FIELD_REAL,
                                                    .low = -largest, .high = largest};
    double ignored;
    return lace_fields_parse(table, defaults, 3, &ignored);
}

lace_status lace_cloud_features_configure(lace_cloud_features *features, int32_t *channels) {
    LACE_TRY(lace_feature_list_read(features->features, feature_names, &features->list));
    LACE_TRY_IN(check_defaults(features->defaults), "defaults");
    *channels = 0;
    for (int32_t i = 0; i < features->list.count; i++) {
        if (features->list.kinds[i] == HEIGHT) LACE_TRY(read_height_columns(features));
        *channels += width_of(features, features->list.kinds[i]);
    }
    return LACE_OK;
}

static lace_status check_present(const lace_cloud_features *features, const lace_shape *shape) {
    for (int32_t i = 0; i < features->list.count && shape->points > 0; i++) {
        const feature kind = features->list.kinds[i];
        const char *name = feature_names[kind];
        if (kind >= INTENSITY && !stored_values(shape, kind) &&
            !json_object_get(features->defaults, name))
            return LACE_FAIL(LACE_ERROR_DATA,
                             "the network reads \"%s\", which these points lack; train without "
                             "that feature, or with \"defaults\": {\"%s\": 0} under \"input\"",
                             name, name);
    }
    return LACE_OK;
}

double lace_cloud_features_reach(const lace_cloud_features *features) {
    double widest = 0;
    for (int32_t i = 0; i < features->height_count; i++)
        widest = fmax(widest, features->height_widths[i]);
    return 2 * widest;
}

typedef struct column_floor {
    double own, around; /* the lowest point of the column, and of the 3 by 3 about it */
} column_floor;

static void lower_to_neighbours(const lace_cell_table *columns) {
    column_floor *floors = columns->items;
    for (int32_t c = 0; c < columns->count; c++) {
        floors[c].around = floors[c].own;
        for (int which = 0; which < LACE_COLUMNS_AROUND; which++) {
            const int32_t near =
                lace_cell_find(columns, lace_column_near(columns->cells[c], which));
            if (near >= 0) floors[c].around = fmin(floors[c].around, floors[near].own);
        }
    }
}

/* log(1 + h), where h is the height above the lowest point of the columns around. */
static lace_status write_height(const lace_posed_cloud *cloud, double width, lace_pool *scratch,
                                lace_channels out) {
    lace_cell_table columns = {scratch, sizeof(column_floor)};
    int32_t *column_of;
    LACE_TAKE(scratch, column_of, cloud->count);
    for (int64_t i = 0; i < cloud->count; i++) {
        const double *point = cloud->points[i].at;
        const int32_t known = columns.count;
        LACE_TRY(lace_cell_add(&columns, lace_column_of(point, width), &column_of[i]));
        column_floor *lowest = (column_floor *)columns.items + column_of[i];
        if (column_of[i] == known || point[2] < lowest->own) lowest->own = point[2];
    }
    lower_to_neighbours(&columns);
    const column_floor *floors = columns.items;
    for (int64_t i = 0; i < cloud->count; i++)
        *lace_channels_at(out, i) =
            log1pf((float)(cloud->points[i].at[2] - floors[column_of[i]].around));
    lace_pool_give(scratch, column_of);
    return LACE_OK;
}

static void write_positional(const lace_posed_cloud *cloud, feature kind, lace_channels out) {
    for (int64_t i = 0; i < cloud->count; i++) {
        const lace_v3 point = cloud->points[i];
        const double value = kind == ONE     ? 1
                             : kind == RANGE ? lace_v3_length(point)
                                             : point.at[kind - X];
        *lace_channels_at(out, i) = (float)value;
    }
}

/* A value that is missing or not finite becomes `fallback`. */
static void write_stored(const lace_posed_cloud *cloud, const float *values, int32_t width,
                         float fallback, lace_channels out) {
    for (int64_t i = 0; i < cloud->count; i++)
        for (int32_t c = 0; c < width; c++) {
            const float value = values ? values[cloud->rows[i] * width + c] : fallback;
            lace_channels_at(out, i)[c] = isfinite(value) ? value : fallback;
        }
}

static void pose_normals(const lace_posed_cloud *cloud, lace_channels out) {
    const lace_affine map = lace_map_of_normals(&cloud->pose);
    for (int64_t i = 0; i < cloud->count; i++) {
        float *normal = lace_channels_at(out, i);
        const lace_v3 posed =
            lace_v3_unit(lace_map_point(&map, (lace_v3){{normal[0], normal[1], normal[2]}}));
        for (int axis = 0; axis < 3; axis++) normal[axis] = (float)posed.at[axis];
    }
}

static lace_status write_feature(const lace_cloud_features *features, feature kind,
                                 const lace_posed_cloud *cloud, lace_pool *scratch,
                                 lace_channels out) {
    if (kind < HEIGHT) {
        write_positional(cloud, kind, out);
    } else if (kind == HEIGHT) {
        for (int32_t i = 0; i < features->height_count; i++, out.first++)
            LACE_TRY(write_height(cloud, features->height_widths[i], scratch, out));
    } else {
        const json_t *fallback = json_object_get(features->defaults, feature_names[kind]);
        write_stored(cloud, stored_values(cloud->shape, kind), width_of(features, kind),
                     (float)json_number_value(fallback), out);
        if (kind == NORMAL) pose_normals(cloud, out);
    }
    return LACE_OK;
}

lace_status lace_cloud_features_write(const lace_cloud_features *features,
                                      const lace_posed_cloud *cloud, lace_pool *scratch,
                                      lace_channels channels) {
    LACE_TRY(check_present(features, cloud->shape));
    for (int32_t i = 0; i < features->list.count; i++) {
        const feature kind = features->list.kinds[i];
        LACE_TRY(write_feature(features, kind, cloud, scratch, channels));
        channels.first += width_of(features, kind);
    }
    return LACE_OK;
}
