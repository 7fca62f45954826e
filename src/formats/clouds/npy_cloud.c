/* Point clouds and meshes saved by NumPy: an array of points, and in an NPZ others beside it. */
#include "formats/clouds/shape_builder.h"
#include "formats/clouds/shape_formats.h"
#include "formats/clouds/sidecar.h"
#include "formats/containers/npz.h"

enum { MOST_UNNAMED_COLUMNS = 16 };

static const lace_sidecar label_places[] = {{"points.npy", "", "labels.npy"},
                                            {".npy", "", "_labels.npy"},
                                            {".npy", "", "_label.npy"},
                                            {"coord.npy", "", "segment.npy"},
                                            {"coord.npy", "", "segment20.npy"}};

static const char *const point_names[] = {"points", "xyz", "vertices", "coords", "coord",
                                          "pos",    "pts", "arr_0",    NULL};
static const char *const face_names[] = {"faces", "triangles", "mesh", NULL};
static const char *const color_names[] = {"colors", "color", "colours", "rgb", NULL};
static const char *const normal_names[] = {"normals", "normal", NULL};

typedef struct array_cloud {
    int64_t points; /* -1 until an array gives it */
    lace_column columns[LACE_ROLE_COUNT];
    lace_shape_builder builder;
} array_cloud;

static void bind(array_cloud *cloud, lace_role role, const lace_column *column) {
    cloud->columns[lace_shape_declare_stored(&cloud->builder, role, column->type)] = *column;
}

static lace_status bind_points(array_cloud *cloud, const lace_npy_array *array) {
    cloud->points = array->rows;
    if (array->names) {
        for (int32_t c = 0; c < array->column_count; c++)
            bind(cloud, lace_role_of(array->names[c]), &array->columns[c]);
        return LACE_OK;
    }
    if (array->rank != 2 || array->column_count < 3 || array->column_count > MOST_UNNAMED_COLUMNS)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "points are an array of 2 axes with 3 to %d columns, x, y and z first; "
                         "this has %d axes and %d columns",
                         MOST_UNNAMED_COLUMNS, array->rank, array->column_count);
    double first_point[MOST_UNNAMED_COLUMNS] = {0};
    lace_role roles[MOST_UNNAMED_COLUMNS];
    for (int32_t c = 0; c < array->column_count && array->rows > 0; c++)
        first_point[c] = lace_column_at(&array->columns[c], 0);
    lace_roles_by_position(first_point, array->column_count, roles);
    for (int32_t c = 0; c < array->column_count; c++) bind(cloud, roles[c], &array->columns[c]);
    return LACE_OK;
}

static lace_status check_size(const lace_npy_array *array, int64_t points, int columns) {
    if (array->rows == points && array->column_count >= columns &&
        (columns > 1 || array->column_count == 1))
        return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA, "expected %lld rows of %d, one a point, but found %lld of %d",
                     (long long)points, columns, (long long)array->rows, array->column_count);
}

/* Binds an array that has a row for each point to `count` roles, in place of earlier columns. */
static lace_status bind_member(array_cloud *cloud, const lace_npz_member *member, lace_role first,
                               int count) {
    if (!member) return LACE_OK;
    lace_npy_array array;
    LACE_TRY(lace_npz_array(member, cloud->builder.pool, &array));
    if (cloud->points < 0) cloud->points = array.rows;
    LACE_TRY_IN(check_size(&array, cloud->points, count), "array \"%.*s\"",
                LACE_SPAN_ARGS(member->name));
    for (int i = 0; i < count; i++) {
        cloud->builder.has[first + i] = false;
        bind(cloud, first + i, &array.columns[i]);
    }
    return LACE_OK;
}

static lace_status add_points(array_cloud *cloud) {
    LACE_TRY(lace_shape_reserve(&cloud->builder, cloud->points));
    double values[LACE_ROLE_COUNT] = {0};
    for (int64_t i = 0; i < cloud->points; i++) {
        for (int role = 0; role < LACE_ROLE_NONE; role++)
            if (cloud->builder.has[role]) values[role] = lace_column_at(&cloud->columns[role], i);
        LACE_TRY(lace_shape_add_point(&cloud->builder, values));
    }
    return LACE_OK;
}

static lace_status add_faces(array_cloud *cloud, const lace_npy_array *faces) {
    if (faces->column_count < 3)
        return LACE_FAIL(LACE_ERROR_DATA, "a face needs 3 corners, not %d", faces->column_count);
    for (int64_t face = 0; face < faces->rows; face++) {
        for (int32_t c = 0; c < faces->column_count; c++)
            LACE_TRY(lace_shape_add_corner(
                &cloud->builder, lace_column_at(&faces->columns[c], face), cloud->points));
        lace_shape_end_face(&cloud->builder);
    }
    return LACE_OK;
}

static const lace_npz_member *find_any(const lace_npz *archive, const char *const *names) {
    const lace_npz_member *member = NULL;
    for (; *names && !member; names++) member = lace_npz_find(archive, *names);
    return member;
}

static lace_status bind_archive(array_cloud *cloud, const lace_npz *archive) {
    const lace_npz_member *points = find_any(archive, point_names);
    if (archive->count == 1 || points) {
        if (!points) points = archive->members;
        lace_npy_array array;
        LACE_TRY(lace_npz_array(points, cloud->builder.pool, &array));
        LACE_TRY_IN(bind_points(cloud, &array), "array \"%.*s\"", LACE_SPAN_ARGS(points->name));
    } else if (!lace_npz_find(archive, "z")) {
        return LACE_FAIL(LACE_ERROR_DATA, "the archive has no array named points, xyz or vertices");
    }
    LACE_TRY(bind_member(cloud, find_any(archive, color_names), LACE_ROLE_RED, 3));
    LACE_TRY(bind_member(cloud, find_any(archive, normal_names), LACE_ROLE_NORMAL_X, 3));
    for (int32_t i = 0; i < archive->count; i++) {
        const lace_npz_member *member = &archive->members[i];
        const lace_role role = lace_role_of(member->name);
        /* Beside an array of points, "y" is more likely a target than a coordinate. */
        if (role != LACE_ROLE_NONE && member != points && (role > LACE_ROLE_Z || !points))
            LACE_TRY(bind_member(cloud, member, role, 1));
    }
    return LACE_OK;
}

static lace_status read_archive(array_cloud *cloud, lace_span contents) {
    lace_npz archive;
    LACE_TRY(lace_npz_parse(contents, cloud->builder.pool, &archive));
    LACE_TRY(bind_archive(cloud, &archive));
    LACE_TRY(add_points(cloud));
    const lace_npz_member *member = find_any(&archive, face_names);
    if (!member) return LACE_OK;
    lace_npy_array faces;
    LACE_TRY(lace_npz_array(member, cloud->builder.pool, &faces));
    LACE_TRY_IN(add_faces(cloud, &faces), "array \"%.*s\"", LACE_SPAN_ARGS(member->name));
    return LACE_OK;
}

static lace_status read_array(array_cloud *cloud, lace_span contents) {
    lace_npy_array array;
    LACE_TRY(lace_npy_parse(contents, cloud->builder.pool, &array));
    LACE_TRY(bind_points(cloud, &array));
    return add_points(cloud);
}

static lace_status parse_labels(lace_span contents, lace_pool *pool, lace_shape *shape) {
    lace_npy_array array;
    int32_t *labels;
    LACE_TRY(lace_npy_parse(contents, pool, &array));
    LACE_TRY(check_size(&array, shape->points, 1));
    LACE_TAKE(pool, labels, shape->points);
    for (int64_t i = 0; i < shape->points; i++)
        labels[i] = lace_label_of(lace_column_at(array.columns, i));
    shape->labels = labels;
    return LACE_OK;
}

static lace_status parse_floats(lace_span contents, lace_pool *pool, int64_t points, int width,
                                float **values) {
    lace_npy_array array;
    LACE_TRY(lace_npy_parse(contents, pool, &array));
    LACE_TRY(check_size(&array, points, width));
    LACE_TAKE(pool, *values, points * width);
    for (int64_t i = 0; i < points * width; i++)
        (*values)[i] = (float)lace_column_at(&array.columns[i % width], i / width);
    return LACE_OK;
}

static lace_status parse_colors(lace_span contents, lace_pool *pool, lace_shape *shape) {
    float *colors;
    LACE_TRY(parse_floats(contents, pool, shape->points, 3, &colors));
    lace_colors_to_unit(colors, 3 * shape->points);
    shape->colors = colors;
    return LACE_OK;
}

static lace_status parse_normals(lace_span contents, lace_pool *pool, lace_shape *shape) {
    return parse_floats(contents, pool, shape->points, 3, (float **)&shape->normals);
}

static lace_status parse_strength(lace_span contents, lace_pool *pool, lace_shape *shape) {
    return parse_floats(contents, pool, shape->points, 1, (float **)&shape->intensity);
}

/* Pointcept keeps each scene in a folder, with a file for each array. */
static lace_status read_scene(const char *path, lace_pool *pool, lace_shape *shape) {
    static const struct {
        const char *file;
        lace_sidecar_parser *parse;
    } parts[] = {{"color.npy", parse_colors},
                 {"normal.npy", parse_normals},
                 {"strength.npy", parse_strength}};
    for (int i = 0; i < LACE_COUNT_OF(parts); i++) {
        const lace_sidecar place = {"coord.npy", "", parts[i].file};
        LACE_TRY(lace_sidecar_read(path, &place, 1, parts[i].parse, pool, shape));
    }
    return LACE_OK;
}

static lace_status parse_arrays(const char *path, lace_span contents,
                                const lace_open_options *options, lace_pool *scratch,
                                lace_raw *raw) {
    (void)options;
    array_cloud cloud = {.points = -1, .builder = {scratch}};
    const bool zipped = lace_span_starts_with(contents, "PK");
    LACE_TRY(zipped ? read_archive(&cloud, contents) : read_array(&cloud, contents));
    lace_shape_finish(&cloud.builder, raw);
    LACE_TRY(read_scene(path, scratch, &raw->shape));
    return lace_sidecar_read(path, label_places, LACE_COUNT_OF(label_places), parse_labels, scratch,
                             &raw->shape);
}

const lace_format lace_format_npy_cloud = {.name = "npy",
                                           .kind = LACE_RAW_CLOUD,
                                           .suffixes = (const char *const[]){".npy", ".npz", NULL},
                                           .recognise = lace_numpy_recognise,
                                           .parse = parse_arrays};
