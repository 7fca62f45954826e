/* Wavefront OBJ: only the vertices ("v"), their colours and the faces ("f") matter here. */
#include "formats/clouds/shape_builder.h"
#include "formats/clouds/shape_formats.h"

#include <string.h>

typedef struct obj_parser {
    lace_lines lines;
    lace_span line;
    int64_t vertex_count; /* in the whole file, since a face may come before its vertices */
    lace_shape_builder builder;
} obj_parser;

/* A backslash carries a statement on to the next line. */
static bool next_word(obj_parser *obj, lace_span *word) {
    while (!lace_span_word(&obj->line, "\\", word)) {
        const bool carried = obj->line.end[-1] == '\\';
        if (!carried || !lace_lines_next_content(&obj->lines, &obj->line)) return false;
    }
    return true;
}

static bool next_statement(obj_parser *obj, lace_span *keyword) {
    while (lace_lines_next_content(&obj->lines, &obj->line))
        if (lace_span_word(&obj->line, "", keyword)) return true;
    return false;
}

/* Counts the vertices, and declares colours if they all have one. */
static void survey(obj_parser *obj) {
    enum { COLORED_VALUES = 6 };
    obj_parser ahead = *obj;
    bool colored = true;
    for (lace_span word; next_statement(&ahead, &word);) {
        if (!lace_span_is(word, "v")) continue;
        obj->vertex_count++;
        for (int i = 0; colored && i < COLORED_VALUES; i++) colored = next_word(&ahead, &word);
    }
    lace_shape_declare(&obj->builder, LACE_ROLE_X, 3);
    if (colored) lace_shape_declare(&obj->builder, LACE_ROLE_RED, 3);
}

static lace_status read_three(obj_parser *obj, double *values) {
    for (int i = 0; i < 3; i++) {
        lace_span word;
        if (!next_word(obj, &word))
            return LACE_FAIL(LACE_ERROR_DATA, "a vertex needs 3 numbers, but has %d", i);
        LACE_TRY(lace_line_numbers(&word, 1, &values[i]));
    }
    return LACE_OK;
}

static lace_status read_vertex(obj_parser *obj) {
    double values[LACE_ROLE_COUNT] = {0};
    LACE_TRY(read_three(obj, values + LACE_ROLE_X));
    if (obj->builder.has[LACE_ROLE_RED]) LACE_TRY(read_three(obj, values + LACE_ROLE_RED));
    return lace_shape_add_point(&obj->builder, values);
}

/* Corners are "vertex[/texture[/normal]]". They count from 1, or back from the latest vertex. */
static lace_status read_face(obj_parser *obj) {
    for (lace_span word; next_word(obj, &word);) {
        const char *slash = memchr(word.begin, '/', (size_t)(word.end - word.begin));
        int64_t number;
        if (!lace_span_integer((lace_span){word.begin, slash ? slash : word.end}, &number))
            return LACE_FAIL(LACE_ERROR_DATA, "expected a vertex's number, found \"%.*s\"",
                             LACE_SPAN_ARGS(word));
        const int64_t vertex = number < 0 ? obj->builder.points + number : number - 1;
        if (vertex < 0 || vertex >= obj->vertex_count)
            return LACE_FAIL(LACE_ERROR_DATA,
                             "a face uses vertex %lld, but they run from 1 to %lld",
                             (long long)number, (long long)obj->vertex_count);
        LACE_TRY(lace_shape_add_corner(&obj->builder, (double)vertex, obj->vertex_count));
    }
    lace_shape_end_face(&obj->builder);
    return LACE_OK;
}

static lace_status read_statements(obj_parser *obj) {
    for (lace_span keyword; next_statement(obj, &keyword);) {
        if (lace_span_is(keyword, "v")) LACE_TRY(read_vertex(obj));
        if (lace_span_is(keyword, "f")) LACE_TRY(read_face(obj));
    }
    /* Only a face that runs on over a vertex's line can hide one from this second reading. */
    if (obj->builder.points < obj->vertex_count)
        return LACE_FAIL(LACE_ERROR_DATA, "a backslash joins a vertex to another statement");
    return LACE_OK;
}

static lace_status parse_obj(const char *path, lace_span contents, const lace_open_options *options,
                             lace_pool *scratch, lace_raw *raw) {
    (void)path;
    obj_parser obj = {.lines = lace_lines_of(contents.begin, contents.end - contents.begin),
                      .builder = {scratch, options}};
    survey(&obj);
    if (obj.vertex_count == 0)
        return LACE_FAIL(LACE_ERROR_DATA, "not an OBJ mesh: no line begins with \"v\"");
    LACE_TRY(lace_shape_reserve(&obj.builder, obj.vertex_count));
    LACE_TRY_IN(read_statements(&obj), "line %lld", (long long)obj.lines.number);
    return lace_shape_finish(&obj.builder, raw);
}

const lace_format lace_format_obj = {.name = "obj",
                                     .kind = LACE_RAW_MESH,
                                     .suffixes = (const char *const[]){".obj", NULL},
                                     .parse = parse_obj,
                                     .takes = LACE_TAKES_ENCODING | LACE_TAKES_UNITS};
