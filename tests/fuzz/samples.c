/* Targets for data: whatever is accepted must be whole, in range, and fit for an encoder. */
#include "fuzz/fuzz.h"

#include "base/path.h"
#include "data/batcher.h"
#include "datasets/open.h"
#include "formats/clouds/cloud_writer.h"
#include "formats/clouds/las/las_points.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SAMPLES = 64, MOST_ENCODED = 64, MOST_FILES = 8 };

/* Reads both ends of an array, for AddressSanitizer to judge. */
static void touch(const void *array, int64_t count, size_t item_bytes) {
    const volatile char *bytes = array;
    if (array && count > 0) (void)(bytes[0] + bytes[count * item_bytes - 1]);
}
#define TOUCH(array, count) touch(array, count, sizeof *(array))

static void check_shape(const lace_shape *shape) {
    FUZZ_CHECK(shape->xyz || shape->points == 0);
    TOUCH(shape->xyz, 3 * shape->points);
    TOUCH(shape->intensity, shape->points);
    TOUCH(shape->colors, 3 * shape->points);
    TOUCH(shape->normals, 3 * shape->points);
    TOUCH(shape->returns, 2 * shape->points);
    TOUCH(shape->labels, shape->points);
    TOUCH(shape->left_out, shape->points);
    for (int64_t i = 1; shape->file_rows && i < shape->points; i++)
        FUZZ_CHECK(shape->file_rows[i - 1] < shape->file_rows[i]);
    for (int64_t i = 0; i < 3 * shape->triangle_count; i++)
        FUZZ_CHECK(shape->triangles[i] >= 0 && shape->triangles[i] < shape->points);
}

/* Gives the number of its points, pixels or values. */
static int64_t check_sample(const lace_raw *raw) {
    const lace_strokes *strokes = &raw->strokes;
    const lace_image *image = &raw->image;
    switch (raw->kind) {
    case LACE_RAW_SITES:
        TOUCH(raw->sites.coords, raw->sites.rows * raw->sites.dims);
        TOUCH(raw->sites.features, raw->sites.rows * raw->sites.channels);
        TOUCH(raw->sites.labels, raw->sites.rows);
        return raw->sites.rows + raw->sites.channels;
    case LACE_RAW_STROKES:
        for (int32_t i = 0; i < strokes->count; i++)
            FUZZ_CHECK(strokes->first[i] < strokes->first[i + 1]);
        TOUCH(strokes->points, 3LL * strokes->first[strokes->count]);
        return strokes->first[strokes->count];
    case LACE_RAW_IMAGE:
        FUZZ_CHECK(image->channels >= 1 && image->channels <= 4);
        TOUCH(image->pixels, (int64_t)image->height * image->width * image->channels);
        return (int64_t)image->height * image->width;
    case LACE_RAW_EVENT:
        TOUCH(raw->event.values, raw->event.value_count);
        TOUCH(raw->event.targets, raw->event.target_count);
        return raw->event.value_count;
    default: check_shape(&raw->shape); return raw->shape.points + raw->shape.triangle_count;
    }
}

/* The encoder may refuse the sample, but must survive any numbers in it. */
static void encode(const lace_source *source, const lace_raw *raw, lace_pool *scratch) {
    const bool flat = raw->kind == LACE_RAW_STROKES || raw->kind == LACE_RAW_IMAGE;
    const lace_field field = {flat ? 2 : 3, true, {6, 6, flat ? 1 : 6, 1}};
    lace_encoder *encoder = NULL;
    lace_encoded encoded = {0};
    if (lace_encoder_create(NULL, &field, false, source, &encoder) == LACE_OK &&
        encoder->type->encode(encoder, raw, NULL, scratch, &encoded) == LACE_OK)
        TOUCH(encoded.features, encoded.rows * encoder->channels);
    lace_encoder_free(encoder);
}

static lace_status check_source(const lace_source *source, lace_pool *scratch) {
    for (int32_t i = 0; i < source->classes.count; i++) {
        json_t *name = json_string(source->classes.items[i]);
        FUZZ_CHECK(name); /* it is UTF-8 */
        json_decref(name);
    }
    for (int64_t i = 0; i < LACE_MIN(source->count, MOST_SAMPLES); i++) {
        lace_raw raw;
        LACE_TRY(source->get(source, i, scratch, &raw));
        FUZZ_CHECK(raw.label >= -1 && raw.label < source->classes.count);
        if (check_sample(&raw) <= MOST_ENCODED && i == 0) encode(source, &raw, scratch);
    }
    return LACE_OK;
}

static lace_status open_and_check(const fuzz_input *input, const lace_open_options *options) {
    lace_source *source = NULL;
    lace_pool scratch = {0};
    lace_status status = lace_source_open(input->path, options, &source);
    if (status == LACE_OK) status = check_source(source, &scratch);
    lace_pool_free(&scratch);
    lace_source_free(source);
    return status;
}

lace_status fuzz_samples(const fuzz_input *input) {
    const lace_open_options options = input->options;
    const char *name = options.run.format;
    const lace_format *format = NULL;
    /* A source reads its file into a pool, whose slack would hide a short overrun. */
    if (name && lace_format_find("", name, &format) == LACE_OK && format->parse) {
        lace_pool scratch = {0};
        (void)format->parse(input->path, input->first, &options, &scratch, &(lace_raw){0});
        lace_pool_free(&scratch);
    }
    if (!name) (void)lace_format_match("", input->first, &options);
    return open_and_check(input, &options);
}

static lace_status survey_chunk(void *summary, const lace_cloud_chunk *chunk) {
    check_shape(&chunk->shape);
    lace_cloud_summary_add(summary, &chunk->shape);
    return LACE_OK;
}

static lace_status all_one_class(void *context, const lace_cloud_chunk *chunk,
                                 lace_point_answer *answers) {
    (void)context;
    memset(answers, 0, chunk->shape.points * sizeof *answers);
    return LACE_OK;
}

/* Gives -1 if the file is refused. */
static int64_t count_points(const char *path, const lace_open_options *options,
                            lace_labelled_cloud *cloud) {
    return lace_cloud_reader_open(path, options, &cloud->reader) == LACE_OK &&
                   lace_cloud_reader_pass(cloud->reader, survey_chunk, &cloud->summary) == LACE_OK
               ? cloud->summary.points
               : -1;
}

/* Clouds have a second reader, which streams, and are written back: with every point. */
lace_status fuzz_cloud_stream(const fuzz_input *input) {
    static const char *const outputs[] = {"out.las", "out.ply", "out.label"};
    const int kind = (int)((input->first.end - input->first.begin) % LACE_COUNT_OF(outputs));
    setenv("LACENET_LASZIP", "absent", 1); /* of LAZ, only the header is parsed here */
    lace_labelled_cloud cloud = {.class_count = 1,
                                 .marks = &(lace_class_mark){2},
                                 .classify = all_one_class},
                        again = {0};
    const int64_t points = count_points(input->path, &input->options, &cloud);
    const char *out = fuzz_scratch(outputs[kind]);
    cloud.with_confidence = points % 2;
    lace_buffer system = {0};
    if (points >= 0 && lace_cloud_reader_las(cloud.reader))
        (void)lace_las_name_system(lace_cloud_reader_las(cloud.reader), &system);
    lace_buffer_free(&system);
    if (points >= 0 && lace_cloud_write(out, &cloud) == LACE_OK &&
        !lace_path_has_suffix(out, ".label"))
        FUZZ_CHECK(count_points(out, &(lace_open_options){.run.units = "m"}, &again) == points);
    lace_cloud_reader_close(again.reader);
    lace_cloud_reader_close(cloud.reader);
    return fuzz_samples(input);
}

/* Beside the table is a network's "input" section. */
lace_status fuzz_table(const fuzz_input *input) {
    json_t *section = NULL;
    const lace_span text = input->beside;
    if (text.begin) (void)lace_json_parse(text.begin, text.end - text.begin, &section);
    lace_open_options options = input->options;
    options.training = !section;
    options.input = section;
    const lace_status status = open_and_check(input, &options);
    json_decref(section);
    return status;
}

/* Stays inside the scratch folder, and gives up on a name that the system refuses. */
static void add_file(lace_span name, lace_span contents) {
    char path[PATH_MAX];
    if (lace_span_contains(name, "..")) return;
    snprintf(path, sizeof path, "%s/%.*s", fuzz_scratch("data"), LACE_SPAN_ARGS(name));
    char *slash = strrchr(path, '/');
    *slash = '\0';
    (void)lace_folder_make(path);
    *slash = '/';
    (void)lace_file_write(path, contents.begin, contents.end - contents.begin);
}

/* Each line is the path of a file, and they all hold what is beside. */
lace_status fuzz_folder(const fuzz_input *input) {
    if (!input->beside.begin) return LACE_OK;
    fuzz_remove("data");
    lace_lines lines = {input->first};
    for (lace_span name; lines.number < MOST_FILES && lace_lines_next(&lines, &name);)
        add_file(name, input->beside);
    const fuzz_input folder = {.path = fuzz_scratch("data")};
    lace_tree *tree = NULL;
    (void)lace_tree_load(folder.path, false, &tree);
    lace_tree_free(tree);
    json_t *frames = json_pack("{ss}", "encoder", "frames");
    (void)open_and_check(&folder, &(lace_open_options){.input = frames});
    json_decref(frames);
    return open_and_check(&folder, &(lace_open_options){.training = true});
}

lace_status fuzz_hierarchy(const fuzz_input *input) {
    lace_tree *tree = NULL;
    char *parents = NULL;
    LACE_TRY(lace_tree_load(input->path, input->beside.begin != NULL, &tree));
    for (int32_t node = 1; node < lace_tree_node_count(tree); node++)
        FUZZ_CHECK(lace_tree_parent(tree, node) >= 0 && lace_tree_parent(tree, node) < node);
    FUZZ_CHECK(lace_tree_parents_json(tree, &parents) == LACE_OK);
    lace_text_free(parents);
    lace_tree_free(tree);
    return LACE_OK;
}
