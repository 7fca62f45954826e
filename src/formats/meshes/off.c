/* OFF: a keyword, the counts, a line for each vertex and a line for each face. */
#include "formats/clouds/shape_builder.h"
#include "formats/clouds/shape_formats.h"

#include <math.h>
#include <string.h>

typedef struct off_parser {
    lace_lines lines;
    lace_span line;
    bool colored;
    int64_t vertex_count, face_count;
    lace_shape_builder builder;
} off_parser;

/* Reads "[ST][C][N]OFF". ModelNet's files have the counts straight after it, with no space. */
static bool read_keyword(off_parser *off) {
    if (!lace_lines_next_content(&off->lines, &off->line)) return false;
    lace_span_take(&off->line, "ST");
    off->colored = lace_span_take(&off->line, "C");
    if (lace_span_take(&off->line, "N")) lace_shape_declare(&off->builder, LACE_ROLE_NORMAL_X, 3);
    return lace_span_take(&off->line, "OFF");
}

static lace_status next_line(off_parser *off) {
    if (lace_lines_next_content(&off->lines, &off->line)) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA, "the file is cut short");
}

static lace_status read_count(off_parser *off, int64_t most, const char *what, int64_t *count) {
    double value;
    LACE_TRY(lace_line_numbers(&off->line, 1, &value));
    if (!(value >= 0 && value <= (double)most && value == floor(value)))
        return LACE_FAIL(LACE_ERROR_DATA, "%.15g %s are promised, which the file cannot hold",
                         value, what);
    *count = (int64_t)value;
    return LACE_OK;
}

static lace_status read_counts(off_parser *off) {
    enum { SHORTEST_VERTEX = sizeof "0 0 0" - 1 };
    if (lace_span_is(lace_span_trim(off->line), "BINARY"))
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED, "binary OFF is not supported; save it as text");
    if (off->line.begin == off->line.end) LACE_TRY(next_line(off));
    const int64_t left = off->lines.rest.end - off->lines.rest.begin;
    LACE_TRY(read_count(off, left / SHORTEST_VERTEX, "vertices", &off->vertex_count));
    return read_count(off, left, "faces", &off->face_count);
}

static lace_status read_vertex(off_parser *off) {
    double values[LACE_ROLE_COUNT] = {0};
    LACE_TRY(next_line(off));
    LACE_TRY(lace_line_numbers(&off->line, 3, values + LACE_ROLE_X));
    if (off->builder.has[LACE_ROLE_NORMAL_X])
        LACE_TRY(lace_line_numbers(&off->line, 3, values + LACE_ROLE_NORMAL_X));
    /* A colour may also be an index into a palette, or be left out: that is black here. */
    if (off->colored && lace_line_numbers(&off->line, 3, values + LACE_ROLE_RED) != LACE_OK)
        values[LACE_ROLE_RED] = values[LACE_ROLE_GREEN] = 0;
    return lace_shape_add_point(&off->builder, values);
}

static lace_status read_face(off_parser *off) {
    int64_t corners;
    LACE_TRY(next_line(off));
    LACE_TRY(read_count(off, off->line.end - off->line.begin, "corners", &corners));
    for (int64_t i = 0; i < corners; i++) {
        double vertex;
        LACE_TRY(lace_line_numbers(&off->line, 1, &vertex));
        LACE_TRY(lace_shape_add_corner(&off->builder, vertex, off->vertex_count));
    }
    lace_shape_end_face(&off->builder);
    return LACE_OK;
}

static lace_status read_body(off_parser *off) {
    LACE_TRY(read_counts(off));
    lace_shape_declare(&off->builder, LACE_ROLE_X, 3);
    if (off->colored) lace_shape_declare(&off->builder, LACE_ROLE_RED, 3);
    LACE_TRY(lace_shape_reserve(&off->builder, off->vertex_count));
    for (int64_t i = 0; i < off->vertex_count; i++)
        LACE_TRY_IN(read_vertex(off), "vertex %lld of %lld", (long long)i + 1,
                    (long long)off->vertex_count);
    for (int64_t i = 0; i < off->face_count; i++)
        LACE_TRY_IN(read_face(off), "face %lld of %lld", (long long)i + 1,
                    (long long)off->face_count);
    double number;
    if (next_line(off) == LACE_OK && lace_line_numbers(&off->line, 1, &number) == LACE_OK)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "the header counts %lld vertices and %lld faces, but more follow",
                         (long long)off->vertex_count, (long long)off->face_count);
    return LACE_OK;
}

static bool recognise_off(lace_span start) {
    off_parser off = {.lines = lace_lines_of(start.begin, start.end - start.begin)};
    lace_span word;
    int64_t count;
    if (!read_keyword(&off)) return false;
    return !lace_span_word(&off.line, "", &word) || lace_span_integer(word, &count);
}

static lace_status parse_off(const char *path, lace_span contents, const lace_open_options *options,
                             lace_pool *scratch, lace_raw *raw) {
    (void)path;
    off_parser off = {.lines = lace_lines_of(contents.begin, contents.end - contents.begin),
                      .builder = {scratch, options}};
    if (!read_keyword(&off))
        return LACE_FAIL(LACE_ERROR_DATA, "not an OFF file: it does not begin with \"OFF\"");
    LACE_TRY_IN(read_body(&off), "line %lld", (long long)off.lines.number);
    return lace_shape_finish(&off.builder, raw);
}

const lace_format lace_format_off = {.name = "off",
                                     .kind = LACE_RAW_MESH,
                                     .suffixes = (const char *const[]){".off", NULL},
                                     .recognise = recognise_off,
                                     .parse = parse_off,
                                     .takes = LACE_TAKES_ENCODING | LACE_TAKES_UNITS};
