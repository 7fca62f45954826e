/* Point clouds and meshes saved by NumPy: an array of points, and in an NPZ others beside it. */
#include "formats/clouds/shape_formats.h"
#include "formats/clouds/sidecar.h"
#include "formats/clouds/unnamed_columns.h"
#include "formats/containers/npz.h"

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
    const char *path;
    int64_t points; /* -1 until an array gives it */
    lace_point_column *columns;
    int32_t column_count;
    lace_shape_builder builder;
} array_cloud;

static bool is_any(lace_span name, const char *const *names) {
    while (*names && !lace_span_is(name, *names)) names++;
    return *names != NULL;
}

/* The names of the three values of a field or an array such as "rgb", or NULL. */
static const char *parts_of(lace_span name) {
    if (is_any(name, point_names)) return "x,y,z";
    if (is_any(name, color_names)) return "red,green,blue";
    return is_any(name, normal_names) ? "normal_x,normal_y,normal_z" : NULL;
}

static void name_fields(const lace_npy_array *array, lace_point_column *columns) {
    for (int32_t c = 0, end; c < array->column_count; c = end) {
        const lace_span name = array->names[c];
        for (end = c; end < array->column_count && array->names[end].begin == name.begin;) end++;
        if (end == c + 1) columns[c].name = name;
        if (end >= c + 3) lace_columns_name(parts_of(name), columns + c, 3);
    }
}

static lace_status guess_names(array_cloud *cloud) {
    lace_column_survey survey;
    if (cloud->column_count > LACE_MOST_SURVEYED)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "an array of points has a row for each, and 3 to %d columns unless "
                         "--columns names them; this has %d",
                         LACE_MOST_SURVEYED, cloud->column_count);
    const bool needed = lace_survey_begin(&survey, cloud->builder.options, cloud->column_count);
    for (int64_t i = 0; needed && i < cloud->points; i++) {
        double values[LACE_MOST_SURVEYED];
        for (int32_t c = 0; c < survey.count; c++)
            values[c] = lace_column_at(&cloud->columns[survey.places[c]].values, i);
        lace_survey_add(&survey, values);
    }
    return lace_survey_name(&survey, cloud->path, false, cloud->columns);
}

/* Leaves room for `spare` more columns. */
static lace_status bind_points(array_cloud *cloud, const lace_npy_array *array, int64_t spare) {
    bool named = array->names != NULL;
    if (!named && (array->rank != 2 || array->column_count < 3))
        return LACE_FAIL(LACE_ERROR_DATA,
                         "points are an array of 2 axes with 3 or more columns, x, y and z first; "
                         "this has %d axes and %d columns",
                         array->rank, array->column_count);
    cloud->points = array->rows;
    cloud->column_count = array->column_count;
    LACE_TAKE(cloud->builder.pool, cloud->columns, array->column_count + spare);
    for (int32_t c = 0; c < array->column_count; c++)
        cloud->columns[c] = (lace_point_column){.values = array->columns[c]};
    if (named) name_fields(array, cloud->columns);
    LACE_TRY(
        lace_columns_rename(cloud->builder.options, cloud->columns, cloud->column_count, &named));
    return named ? LACE_OK : guess_names(cloud);
}

static lace_status check_size(const lace_npy_array *array, int64_t points, int columns) {
    if (array->rows == points && array->column_count >= columns &&
        (columns > 1 || array->column_count == 1))
        return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA, "expected %lld rows of %d, one a point, but found %lld of %d",
                     (long long)points, columns, (long long)array->rows, array->column_count);
}

/* Adds an array that has a row for each point: one value, or the three that `parts` names. */
static lace_status bind_member(array_cloud *cloud, const lace_npz_member *member,
                               const char *parts) {
    lace_npy_array array;
    const int count = parts ? 3 : 1;
    LACE_TRY(lace_npz_array(member, cloud->builder.pool, &array));
    if (cloud->points < 0) cloud->points = array.rows;
    /* A single number such as "frame" is a note on the whole cloud. */
    if (array.rows == 1 && cloud->points != 1 && lace_role_of(member->name) > LACE_ROLE_LABEL)
        return LACE_OK;
    LACE_TRY_IN(check_size(&array, cloud->points, count), "array \"%.*s\"",
                LACE_SPAN_ARGS(member->name));
    lace_point_column *columns = cloud->columns + cloud->column_count;
    for (int i = 0; i < count; i++)
        columns[i] = (lace_point_column){member->name, array.columns[i]};
    lace_columns_name(parts, columns, count);
    cloud->column_count += count;
    return LACE_OK;
}

static lace_status add_points(array_cloud *cloud) {
    LACE_TRY(lace_columns_assign(&cloud->builder, cloud->columns, cloud->column_count));
    return lace_columns_add_points(&cloud->builder, cloud->columns, cloud->column_count,
                                   LACE_MAX(cloud->points, 0));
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

/* Beside an array of points, "y" is more likely a target than a coordinate. */
static bool is_wanted(const array_cloud *cloud, lace_span name, bool beside_points) {
    const lace_open_options *options = cloud->builder.options;
    const lace_role role = lace_role_of(name);
    return lace_column_is_chosen(options, name) ||
           (role != LACE_ROLE_NONE && (role > LACE_ROLE_Z || !beside_points));
}

static lace_status bind_archive(array_cloud *cloud, const lace_npz *archive) {
    const int64_t spare = archive->count + 2LL * 3;
    const lace_npz_member *points =
        archive->count == 1 ? archive->members : find_any(archive, point_names);
    if (points) {
        lace_npy_array array;
        LACE_TRY(lace_npz_array(points, cloud->builder.pool, &array));
        LACE_TRY_IN(bind_points(cloud, &array, spare), "array \"%.*s\"",
                    LACE_SPAN_ARGS(points->name));
        for (int32_t c = 0; c < cloud->column_count; c++) cloud->columns[c].yields = true;
    } else if (!lace_npz_find(archive, "z") || cloud->builder.options->run.columns) {
        return LACE_FAIL(LACE_ERROR_DATA, "the archive has no array named points, xyz or vertices");
    } else {
        LACE_TAKE(cloud->builder.pool, cloud->columns, spare);
    }
    const lace_npz_member *triples[] = {find_any(archive, color_names),
                                        find_any(archive, normal_names)};
    for (int i = 0; i < LACE_COUNT_OF(triples); i++)
        if (triples[i] && triples[i] != points)
            LACE_TRY(bind_member(cloud, triples[i], parts_of(triples[i]->name)));
    for (int32_t i = 0; i < archive->count; i++) {
        const lace_npz_member *member = &archive->members[i];
        if (member != points && is_wanted(cloud, member->name, points != NULL))
            LACE_TRY(bind_member(cloud, member, NULL));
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
    LACE_TRY(bind_points(cloud, &array, 0));
    return add_points(cloud);
}

static lace_status parse_labels(lace_span contents, lace_pool *pool, lace_shape *shape) {
    lace_npy_array array;
    int32_t *labels;
    LACE_TRY(lace_npy_parse(contents, pool, &array));
    LACE_TRY(check_size(&array, shape->points, 1));
    LACE_TAKE(pool, labels, shape->points);
    for (int64_t i = 0; i < shape->points; i++)
        LACE_TRY_IN(lace_label_of(lace_column_at(array.columns, i), &labels[i]), "point %lld",
                    (long long)i + 1);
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
    shape->intensity_scale = 0;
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
    array_cloud cloud = {path, -1, .builder = {scratch, options}};
    const bool zipped = lace_span_starts_with(contents, "PK");
    LACE_TRY(zipped ? read_archive(&cloud, contents) : read_array(&cloud, contents));
    LACE_TRY(lace_shape_finish(&cloud.builder, raw));
    LACE_TRY(read_scene(path, scratch, &raw->shape));
    if (lace_shape_has_own_labels(&cloud.builder)) return LACE_OK;
    return lace_sidecar_read(path, label_places, LACE_COUNT_OF(label_places), parse_labels, scratch,
                             &raw->shape);
}

const lace_format lace_format_npy_cloud = {.name = "npy",
                                           .kind = LACE_RAW_CLOUD,
                                           .suffixes = (const char *const[]){".npy", ".npz", NULL},
                                           .recognise = lace_numpy_recognise,
                                           .parse = parse_arrays,
                                           .takes = LACE_TAKES_POINT_COLUMNS};
