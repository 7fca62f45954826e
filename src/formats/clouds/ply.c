/* PLY: a text header that declares elements and their properties, then text or binary records. */
#include "formats/clouds/point_columns.h"
#include "formats/clouds/shape_formats.h"

#include <math.h>

typedef enum ply_encoding { ASCII, LITTLE_ENDIAN_BINARY, BIG_ENDIAN_BINARY, UNSTATED } ply_encoding;

static const char *const encoding_names[] = {"ascii", "binary_little_endian", "binary_big_endian"};

static const struct {
    const char *name, *old_name;
    lace_scalar_type type;
} types[] = {{"int8", "char", {LACE_SCALAR_SIGNED, 1}},
             {"uint8", "uchar", {LACE_SCALAR_UNSIGNED, 1}},
             {"int16", "short", {LACE_SCALAR_SIGNED, 2}},
             {"uint16", "ushort", {LACE_SCALAR_UNSIGNED, 2}},
             {"int32", "int", {LACE_SCALAR_SIGNED, 4}},
             {"uint32", "uint", {LACE_SCALAR_UNSIGNED, 4}},
             {"int64", "longlong", {LACE_SCALAR_SIGNED, 8}},
             {"uint64", "ulonglong", {LACE_SCALAR_UNSIGNED, 8}},
             {"float16", "half", {LACE_SCALAR_FLOAT, 2}},
             {"float32", "float", {LACE_SCALAR_FLOAT, 4}},
             {"float64", "double", {LACE_SCALAR_FLOAT, 8}}};

typedef struct ply_property {
    lace_scalar_type type, length_type;
    bool list, corners;
    lace_role role;
} ply_property;

typedef struct ply_element {
    lace_span name;
    int64_t count;
    ply_property *properties;
    int64_t property_count;
} ply_element;

typedef struct ply_parser {
    lace_lines lines; /* `rest` is also the place in binary data */
    lace_span line;
    ply_encoding encoding;
    ply_element *elements, *vertices;
    int64_t element_count;
    ply_property *unused_properties;
    lace_point_column *columns; /* the vertices' properties that are no lists */
    int32_t column_count;
    lace_shape_builder builder;
} ply_parser;

static lace_span next_word(lace_span *line) {
    lace_span word;
    return lace_span_word(line, "", &word) ? word : (lace_span){line->end, line->end};
}

static lace_status read_type(lace_span name, lace_scalar_type *type) {
    for (int i = 0; i < LACE_COUNT_OF(types); i++) {
        if (!lace_span_is(name, types[i].name) && !lace_span_is(name, types[i].old_name)) continue;
        *type = types[i].type;
        return LACE_OK;
    }
    return LACE_FAIL(LACE_ERROR_DATA, "\"%.*s\" is no PLY type", LACE_SPAN_ARGS(name));
}

static lace_status declare_encoding(ply_parser *ply, lace_span line) {
    const lace_span name = next_word(&line);
    for (ply->encoding = ASCII; ply->encoding < UNSTATED; ply->encoding++)
        if (lace_span_is(name, encoding_names[ply->encoding])) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA, "\"%.*s\" is no PLY format", LACE_SPAN_ARGS(name));
}

static lace_status declare_element(ply_parser *ply, lace_span line) {
    ply_element *element = &ply->elements[ply->element_count++];
    *element = (ply_element){.name = next_word(&line), .properties = ply->unused_properties};
    const lace_span count = next_word(&line);
    if (!lace_span_integer(count, &element->count) || element->count < 0)
        return LACE_FAIL(LACE_ERROR_DATA, "expected the element's count, found \"%.*s\"",
                         LACE_SPAN_ARGS(count));
    if (!ply->vertices && lace_span_is(element->name, "vertex")) ply->vertices = element;
    return LACE_OK;
}

static lace_status declare_property(ply_parser *ply, lace_span line) {
    if (ply->element_count == 0)
        return LACE_FAIL(LACE_ERROR_DATA, "a property comes before any element");
    ply_element *element = &ply->elements[ply->element_count - 1];
    lace_span word = next_word(&line);
    ply_property property = {.list = lace_span_is(word, "list"), .role = LACE_ROLE_NONE};
    if (property.list) {
        LACE_TRY(read_type(next_word(&line), &property.length_type));
        word = next_word(&line);
    }
    LACE_TRY(read_type(word, &property.type));
    word = lace_span_trim(line); /* some names have spaces, or a unit */
    property.corners = property.list && lace_span_is(element->name, "face") &&
                       lace_span_starts_with(word, "vertex_ind");
    if (element == ply->vertices && !property.list)
        ply->columns[ply->column_count++] = (lace_point_column){word, {.type = property.type}};
    *ply->unused_properties++ = property;
    element->property_count++;
    return LACE_OK;
}

/* Other lines are comments, which not every program marks as such. */
static lace_status read_declaration(ply_parser *ply, lace_span line) {
    const lace_span keyword = next_word(&line);
    if (lace_span_is(keyword, "format")) return declare_encoding(ply, line);
    if (lace_span_is(keyword, "element")) return declare_element(ply, line);
    if (lace_span_is(keyword, "property")) return declare_property(ply, line);
    return LACE_OK;
}

static bool next_header_line(lace_lines *lines, lace_span *line) {
    return lace_lines_next(lines, line) && !lace_span_is(lace_span_trim(*line), "end_header");
}

static bool recognise_ply(lace_span start) {
    lace_lines lines = lace_lines_of(start.begin, start.end - start.begin);
    lace_span line;
    return lace_lines_next_content(&lines, &line) && lace_span_is(line, "ply");
}

static lace_status assign_roles(ply_parser *ply) {
    LACE_TRY(
        lace_columns_rename(ply->builder.options, ply->columns, ply->column_count, &(bool){true}));
    LACE_TRY(lace_columns_assign(&ply->builder, ply->columns, ply->column_count));
    const lace_point_column *column = ply->columns;
    for (int64_t p = 0; p < ply->vertices->property_count; p++)
        if (!ply->vertices->properties[p].list) ply->vertices->properties[p].role = column++->role;
    return LACE_OK;
}

static lace_status read_header(ply_parser *ply) {
    lace_lines ahead = ply->lines;
    lace_span line = {0};
    while (next_header_line(&ahead, &line)) continue;
    if (!lace_span_is(lace_span_trim(line), "end_header"))
        return LACE_FAIL(LACE_ERROR_DATA, "the PLY header has no \"end_header\"");
    LACE_TAKE(ply->builder.pool, ply->elements, ahead.number);
    LACE_TAKE(ply->builder.pool, ply->unused_properties, ahead.number);
    LACE_TAKE(ply->builder.pool, ply->columns, ahead.number);
    while (next_header_line(&ply->lines, &line))
        LACE_TRY_IN(read_declaration(ply, line), "line %lld", (long long)ply->lines.number);
    if (ply->encoding == UNSTATED)
        return LACE_FAIL(LACE_ERROR_DATA, "the PLY header has no \"format\" line");
    if (!ply->vertices)
        return LACE_FAIL(LACE_ERROR_DATA, "the PLY header declares no \"vertex\" element");
    return assign_roles(ply);
}

static lace_status check_promise(const ply_parser *ply, const ply_element *element) {
    int64_t least_bytes = 0;
    for (int64_t p = 0; p < element->property_count; p++) {
        const ply_property *property = &element->properties[p];
        const lace_scalar_type first = property->list ? property->length_type : property->type;
        least_bytes += ply->encoding == ASCII ? 1 : first.bytes;
    }
    if (least_bytes == 0 && element->count > 0)
        return LACE_FAIL(LACE_ERROR_DATA, "the header gives element \"%.*s\" no property",
                         LACE_SPAN_ARGS(element->name));
    const int64_t left = ply->lines.rest.end - ply->lines.rest.begin;
    if (lace_multiply(least_bytes, element->count, &least_bytes) && least_bytes <= left)
        return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA,
                     "the header promises %lld of element \"%.*s\", more than the %lld bytes left "
                     "can hold",
                     (long long)element->count, LACE_SPAN_ARGS(element->name), (long long)left);
}

static lace_status read_value(ply_parser *ply, lace_scalar_type type, double *value) {
    if (ply->encoding == ASCII) return lace_line_numbers(&ply->line, 1, value);
    lace_span *rest = &ply->lines.rest;
    if (rest->end - rest->begin < type.bytes)
        return LACE_FAIL(LACE_ERROR_DATA, "the file is cut short");
    type.big_endian = ply->encoding == BIG_ENDIAN_BINARY;
    *value = lace_scalar_read(type, rest->begin);
    rest->begin += type.bytes;
    return LACE_OK;
}

static lace_status read_list(ply_parser *ply, const ply_property *property) {
    double length, item;
    LACE_TRY(read_value(ply, property->length_type, &length));
    if (!(length >= 0 && length <= INT32_MAX && length == floor(length)))
        return LACE_FAIL(LACE_ERROR_DATA, "a list cannot have %g items", length);
    for (int32_t i = 0; i < (int32_t)length; i++) {
        LACE_TRY(read_value(ply, property->type, &item));
        if (property->corners)
            LACE_TRY(lace_shape_add_corner(&ply->builder, item, ply->vertices->count));
    }
    if (property->corners) lace_shape_end_face(&ply->builder);
    return LACE_OK;
}

static lace_status read_record(ply_parser *ply, const ply_element *element) {
    if (ply->encoding == ASCII && !lace_lines_next_content(&ply->lines, &ply->line))
        return LACE_FAIL(LACE_ERROR_DATA, "the file is cut short");
    double values[LACE_ROLE_COUNT] = {0};
    for (int64_t p = 0; p < element->property_count; p++) {
        const ply_property *property = &element->properties[p];
        LACE_TRY(property->list ? read_list(ply, property)
                                : read_value(ply, property->type, &values[property->role]));
    }
    if (element != ply->vertices) return LACE_OK;
    if (ply->encoding == ASCII && ply->line.begin < ply->line.end)
        return LACE_FAIL(LACE_ERROR_DATA, "it has more values than the header has properties");
    return lace_shape_add_point(&ply->builder, values);
}

static lace_status read_element(ply_parser *ply, const ply_element *element) {
    LACE_TRY(check_promise(ply, element));
    if (element == ply->vertices) LACE_TRY(lace_shape_reserve(&ply->builder, element->count));
    for (int64_t i = 0; i < element->count; i++) {
        const lace_status status = read_record(ply, element);
        if (status == LACE_OK) continue;
        lace_error_prefix("%.*s %lld of %lld", LACE_SPAN_ARGS(element->name), (long long)i + 1,
                          (long long)element->count);
        if (ply->encoding == ASCII) lace_error_prefix("line %lld", (long long)ply->lines.number);
        return status;
    }
    return LACE_OK;
}

/* A count that is too low would lose points, or take them for faces. */
static lace_status check_end(ply_parser *ply) {
    double number;
    const bool more = ply->encoding == ASCII
                          ? lace_lines_next_content(&ply->lines, &ply->line) &&
                                lace_line_numbers(&ply->line, 1, &number) == LACE_OK
                          : !lace_is_padding(ply->lines.rest);
    if (!more) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA,
                     "the header counts %lld vertices, but more data follow the last element",
                     (long long)ply->vertices->count);
}

static lace_status parse_ply(const char *path, lace_span contents, const lace_open_options *options,
                             lace_pool *scratch, lace_raw *raw) {
    (void)path;
    if (!recognise_ply(contents))
        return LACE_FAIL(LACE_ERROR_DATA, "not a PLY file: its first line is not \"ply\"");
    ply_parser ply = {.lines = lace_lines_of(contents.begin, contents.end - contents.begin),
                      .encoding = UNSTATED,
                      .builder = {scratch, options}};
    LACE_TRY(read_header(&ply));
    for (int64_t e = 0; e < ply.element_count; e++) LACE_TRY(read_element(&ply, &ply.elements[e]));
    LACE_TRY(check_end(&ply));
    return lace_shape_finish(&ply.builder, raw);
}

static bool is_binary(lace_span contents) {
    lace_lines lines = lace_lines_of(contents.begin, contents.end - contents.begin);
    for (lace_span line; lace_lines_next(&lines, &line);)
        if (lace_span_take(&line, "format")) return lace_span_take(&line, "binary");
    return false;
}

const lace_format lace_format_ply = {.name = "ply",
                                     .kind = LACE_RAW_MESH,
                                     .suffixes = (const char *const[]){".ply", NULL},
                                     .recognise = recognise_ply,
                                     .parse = parse_ply,
                                     .takes = LACE_TAKES_ENCODING | LACE_TAKES_POINT_COLUMNS,
                                     .is_binary = is_binary};
