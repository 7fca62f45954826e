/* STL, text or binary: each facet has three vertices of its own. */
#include "formats/clouds/shape_builder.h"
#include "formats/clouds/shape_formats.h"
#include "formats/containers/scalar.h"

#include <string.h>

enum { COUNT_AT = 80, HEADER_BYTES = 84, FACET_BYTES = 50, NORMAL_BYTES = 12 };

static lace_status add_vertex(lace_shape_builder *builder, const double *values) {
    LACE_TRY(lace_shape_add_point(builder, values));
    return lace_shape_add_corner(builder, (double)(builder->points - 1), builder->points);
}

/* Binary files may begin with "solid" too, but their count of facets has a zero byte. */
static bool is_text(lace_span contents) {
    const int64_t size = contents.end - contents.begin;
    lace_lines lines = lace_lines_of(contents.begin, size);
    lace_span line;
    return !memchr(contents.begin, 0, (size_t)LACE_MIN(size, HEADER_BYTES + FACET_BYTES)) &&
           lace_lines_next_content(&lines, &line) && lace_span_starts_with(line, "solid");
}

static lace_status read_binary(lace_span contents, lace_shape_builder *builder) {
    const int64_t size = contents.end - contents.begin;
    if (size < HEADER_BYTES)
        return LACE_FAIL(LACE_ERROR_DATA, "not an STL file: it does not begin with \"solid\", and "
                                          "is too short to be a binary one");
    const int64_t facets = (int64_t)lace_read_unsigned(contents.begin + COUNT_AT, 4);
    /* Some programs add notes of their own; whole facets are no such thing. */
    const int64_t held = (size - HEADER_BYTES) / FACET_BYTES;
    if (facets > held ||
        (facets < held && (facets == 0 || size == HEADER_BYTES + held * FACET_BYTES)))
        return LACE_FAIL(LACE_ERROR_DATA,
                         "the binary STL header promises %lld facets, but the file holds %lld",
                         (long long)facets, (long long)held);
    LACE_TRY(lace_shape_reserve(builder, 3 * facets));
    double values[LACE_ROLE_COUNT] = {0};
    for (int64_t facet = 0; facet < facets; facet++) {
        const char *at = contents.begin + HEADER_BYTES + facet * FACET_BYTES + NORMAL_BYTES;
        for (int corner = 0; corner < 3; corner++) {
            for (int axis = 0; axis < 3; axis++, at += sizeof(float))
                values[axis] = lace_read_real(at, sizeof(float));
            LACE_TRY(add_vertex(builder, values));
        }
        lace_shape_end_face(builder);
    }
    return LACE_OK;
}

static lace_status read_text_line(lace_span line, lace_shape_builder *builder, bool *ended) {
    double values[LACE_ROLE_COUNT] = {0};
    for (lace_span word; lace_span_word(&line, "", &word);) {
        const bool opens = lace_span_is(word, "solid");
        if (opens || lace_span_is(word, "endsolid") || lace_span_is(word, "end")) {
            *ended = !opens;
            break; /* the rest is a name */
        }
        if (lace_span_is(word, "vertex")) {
            LACE_TRY(lace_line_numbers(&line, 3, values));
            LACE_TRY(add_vertex(builder, values));
        } else if (lace_span_is(word, "endfacet")) {
            if (builder->corners < 3)
                return LACE_FAIL(LACE_ERROR_DATA, "a facet needs 3 vertices, but has %lld",
                                 (long long)builder->corners);
            lace_shape_end_face(builder);
        }
    }
    return LACE_OK;
}

static lace_status read_text(lace_span contents, lace_shape_builder *builder) {
    lace_lines lines = lace_lines_of(contents.begin, contents.end - contents.begin);
    bool ended = false;
    for (lace_span line; lace_lines_next_content(&lines, &line);)
        LACE_TRY_IN(read_text_line(line, builder, &ended), "line %lld", (long long)lines.number);
    if (!ended || builder->corners > 0)
        return LACE_FAIL(LACE_ERROR_DATA, "line %lld: the file is cut short, before \"endsolid\"",
                         (long long)lines.number);
    return LACE_OK;
}

static bool recognise_stl(lace_span start) {
    lace_lines lines = lace_lines_of(start.begin, start.end - start.begin);
    lace_span line;
    return is_text(start) && lace_lines_next_content(&lines, &line) &&
           lace_lines_next_content(&lines, &line) && lace_span_starts_with(line, "facet");
}

static lace_status parse_stl(const char *path, lace_span contents, const lace_open_options *options,
                             lace_pool *scratch, lace_raw *raw) {
    (void)path;
    lace_shape_builder builder = {scratch, options};
    lace_shape_declare(&builder, LACE_ROLE_X, 3);
    LACE_TRY(is_text(contents) ? read_text(contents, &builder) : read_binary(contents, &builder));
    LACE_TRY(lace_shape_finish(&builder, raw));
    raw->kind = LACE_RAW_MESH;
    return LACE_OK;
}

/* Even UTF-16 has no two zero bytes in a row, as a count of triangles or their attributes do. */
static bool is_binary(lace_span contents) {
    return memmem(contents.begin, (size_t)(contents.end - contents.begin), "\0", 2) != NULL;
}

const lace_format lace_format_stl = {.name = "stl",
                                     .kind = LACE_RAW_MESH,
                                     .suffixes = (const char *const[]){".stl", NULL},
                                     .recognise = recognise_stl,
                                     .parse = parse_stl,
                                     .takes = LACE_TAKES_ENCODING | LACE_TAKES_UNITS,
                                     .is_binary = is_binary};
