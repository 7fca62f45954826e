/* The Point Cloud Library's PCD: a text header, then text, records, or columns packed by LZF. */
#include "formats/clouds/point_columns.h"
#include "formats/clouds/shape_formats.h"

#include <lzf.h>

enum { LZF_BEST_RATIO = 88 };

/* The header's lines, each without its keyword. */
typedef enum pcd_key { FIELDS, SIZE, TYPE, COUNT, WIDTH, HEIGHT, POINTS, DATA, KEY_COUNT } pcd_key;
static const char *const key_names[KEY_COUNT] = {"FIELDS", "SIZE",   "TYPE",   "COUNT",
                                                 "WIDTH",  "HEIGHT", "POINTS", "DATA"};

typedef struct pcd_field {
    lace_column column;
    int64_t count, offset;
    lace_role role;
    bool packed_color; /* 0xAARRGGBB in 32 bits, whatever type is declared */
} pcd_field;

typedef struct pcd_parser {
    lace_lines lines;
    lace_span header[KEY_COUNT];
    pcd_field *fields;
    lace_point_column *columns; /* a field each */
    int64_t field_count, point_bytes, points;
    lace_shape_builder builder;
} pcd_parser;

static bool read_header_lines(pcd_parser *pcd) {
    for (lace_span line, word; lace_lines_next_content(&pcd->lines, &line);) {
        if (!lace_span_word(&line, "", &word)) continue;
        if (lace_span_is(word, "COLUMNS")) word = lace_span_of("FIELDS"); /* early versions */
        for (int key = 0; key < KEY_COUNT; key++)
            if (lace_span_is(word, key_names[key])) pcd->header[key] = lace_span_trim(line);
        if (pcd->header[DATA].begin) return pcd->header[FIELDS].begin != NULL;
    }
    return false;
}

/* Takes a whole number off a header line, or leaves `*value` if the header lacks that line. */
static lace_status take_number(pcd_parser *pcd, pcd_key key, int64_t most, int64_t *value) {
    lace_span word;
    if (!pcd->header[key].begin) return LACE_OK;
    if (!lace_span_word(&pcd->header[key], "", &word))
        return LACE_FAIL(LACE_ERROR_DATA, "the header's %s line is too short", key_names[key]);
    if (!lace_span_integer(word, value) || *value < 0 || *value > most)
        return LACE_FAIL(LACE_ERROR_DATA, "the header's %s cannot be \"%.*s\"", key_names[key],
                         LACE_SPAN_ARGS(word));
    return LACE_OK;
}

static lace_status declare_field(pcd_parser *pcd, lace_span name) {
    lace_point_column *column = &pcd->columns[pcd->field_count];
    pcd_field *field = &pcd->fields[pcd->field_count++];
    int64_t bytes = sizeof(float);
    lace_span letter = lace_span_of("F");
    *field = (pcd_field){.count = 1, .offset = pcd->point_bytes, .role = LACE_ROLE_NONE};
    LACE_TRY(take_number(pcd, SIZE, sizeof(double), &bytes));
    LACE_TRY(take_number(pcd, COUNT, UINT16_MAX, &field->count));
    if (pcd->header[TYPE].begin && !lace_span_word(&pcd->header[TYPE], "", &letter))
        return LACE_FAIL(LACE_ERROR_DATA, "the header's TYPE line is too short");

    lace_scalar_type type = {LACE_SCALAR_UNSIGNED, (int32_t)bytes};
    if (lace_span_is(letter, "F")) type.kind = LACE_SCALAR_FLOAT;
    if (lace_span_is(letter, "I")) type.kind = LACE_SCALAR_SIGNED;
    if (!lace_scalar_type_valid(type) ||
        (type.kind == LACE_SCALAR_UNSIGNED && !lace_span_is(letter, "U")))
        return LACE_FAIL(LACE_ERROR_DATA, "there is no type \"%.*s\" of %d bytes",
                         LACE_SPAN_ARGS(letter), type.bytes);
    *column = (lace_point_column){field->count == 1 ? name : lace_span_of(""), {.type = type}};
    field->column.type = type;
    pcd->point_bytes += bytes * field->count;
    return LACE_OK;
}

static lace_status assign_roles(pcd_parser *pcd) {
    const int32_t count = (int32_t)pcd->field_count;
    LACE_TRY(lace_columns_rename(pcd->builder.options, pcd->columns, count, &(bool){true}));
    LACE_TRY(lace_columns_assign(&pcd->builder, pcd->columns, count));
    for (int32_t f = 0; f < count; f++) {
        pcd_field *field = &pcd->fields[f];
        const lace_span name = pcd->columns[f].name;
        field->role = pcd->columns[f].role;
        if (field->role != LACE_ROLE_NONE && field->count != 1)
            return LACE_FAIL(LACE_ERROR_DATA, "field %d has %lld values a point, not one", f + 1,
                             (long long)field->count);
        if (field->role != LACE_ROLE_NONE || field->count != 1 || pcd->builder.has[LACE_ROLE_RED] ||
            field->column.type.bytes != sizeof(uint32_t) ||
            !(lace_span_is(name, "rgb") || lace_span_is(name, "rgba")))
            continue;
        field->packed_color = true;
        field->column.type.kind = LACE_SCALAR_UNSIGNED;
        lace_shape_declare(&pcd->builder, LACE_ROLE_RED, 3);
        pcd->builder.full_color = UINT8_MAX;
    }
    return LACE_OK;
}

static lace_status read_header(pcd_parser *pcd) {
    if (!read_header_lines(pcd))
        return LACE_FAIL(LACE_ERROR_DATA, "not a PCD file: it lacks a FIELDS or a DATA line");
    lace_span names = pcd->header[FIELDS], name;
    LACE_TAKE(pcd->builder.pool, pcd->fields, (names.end - names.begin + 1) / 2);
    LACE_TAKE(pcd->builder.pool, pcd->columns, (names.end - names.begin + 1) / 2);
    while (lace_span_word(&names, "", &name))
        LACE_TRY_IN(declare_field(pcd, name), "field \"%.*s\"", LACE_SPAN_ARGS(name));
    LACE_TRY(assign_roles(pcd));
    if (!pcd->header[WIDTH].begin && !pcd->header[POINTS].begin)
        return LACE_FAIL(LACE_ERROR_DATA, "the header has neither POINTS nor WIDTH");
    int64_t width = 0, height = 1;
    LACE_TRY(take_number(pcd, WIDTH, UINT32_MAX, &width));
    LACE_TRY(take_number(pcd, HEIGHT, INT32_MAX, &height));
    pcd->points = width * height;
    return take_number(pcd, POINTS, INT64_MAX, &pcd->points);
}

static lace_status check_promise(const pcd_parser *pcd, int64_t point_bytes, int64_t bytes) {
    const int64_t room = bytes / LACE_MAX(point_bytes, 1);
    if (pcd->points <= room) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA, "the header promises %lld points, but there is room for %lld",
                     (long long)pcd->points, (long long)room);
}

static lace_status fail_surplus(const pcd_parser *pcd) {
    return LACE_FAIL(LACE_ERROR_DATA, "the header counts %lld points, but more follow",
                     (long long)pcd->points);
}

static void set_value(const pcd_field *field, double value, double *values) {
    values[field->role] = value;
    for (int i = 0; field->packed_color && i < 3; i++)
        values[LACE_ROLE_BLUE - i] = ((uint32_t)value >> (8 * i)) & UINT8_MAX;
}

/* In text, a packed colour is its bits as a whole number, or the float that has those bits. */
static double packed_color_of(lace_span word, double value) {
    int64_t whole;
    if (lace_span_integer(word, &whole)) return (uint32_t)whole;
    const float single = (float)value;
    return (double)lace_read_unsigned(&single, sizeof single);
}

static lace_status read_text_point(pcd_parser *pcd) {
    lace_span line;
    if (!lace_lines_next_content(&pcd->lines, &line))
        return LACE_FAIL(LACE_ERROR_DATA, "the file ends after %lld of its %lld points",
                         (long long)pcd->builder.points, (long long)pcd->points);
    double values[LACE_ROLE_COUNT] = {0}, value;
    for (const pcd_field *field = pcd->fields; field < pcd->fields + pcd->field_count; field++) {
        for (int64_t i = 0; i < field->count; i++) {
            const char *start = line.begin;
            LACE_TRY(lace_line_numbers(&line, 1, &value));
            if (field->packed_color)
                value = packed_color_of(lace_span_trim((lace_span){start, line.begin}), value);
            set_value(field, value, values);
        }
    }
    if (line.begin < line.end)
        return LACE_FAIL(LACE_ERROR_DATA, "the point has more values than the header has fields");
    return lace_shape_add_point(&pcd->builder, values);
}

static lace_status read_text(pcd_parser *pcd) {
    LACE_TRY(check_promise(pcd, pcd->field_count, pcd->lines.rest.end - pcd->lines.rest.begin));
    LACE_TRY(lace_shape_reserve(&pcd->builder, pcd->points));
    for (int64_t i = 0; i < pcd->points; i++)
        LACE_TRY_IN(read_text_point(pcd), "line %lld", (long long)pcd->lines.number);
    lace_span line;
    if (lace_lines_next_content(&pcd->lines, &line) && !lace_is_padding(line))
        LACE_TRY_IN(fail_surplus(pcd), "line %lld", (long long)pcd->lines.number);
    return LACE_OK;
}

static lace_status read_binary(pcd_parser *pcd, lace_span data, bool by_column) {
    LACE_TRY(check_promise(pcd, pcd->point_bytes, data.end - data.begin));
    const lace_span rest = {data.begin + pcd->points * pcd->point_bytes, data.end};
    if (by_column ? rest.begin < rest.end : !lace_is_padding(rest)) return fail_surplus(pcd);
    LACE_TRY(lace_shape_reserve(&pcd->builder, pcd->points));
    pcd_field *const end = pcd->fields + pcd->field_count;
    for (pcd_field *field = pcd->fields; field < end && pcd->points > 0; field++) {
        field->column.first = data.begin + field->offset * (by_column ? pcd->points : 1);
        field->column.stride = by_column ? field->column.type.bytes : pcd->point_bytes;
    }
    double values[LACE_ROLE_COUNT] = {0};
    for (int64_t i = 0; i < pcd->points; i++) {
        for (const pcd_field *field = pcd->fields; field < end; field++)
            if (field->count == 1) set_value(field, lace_column_at(&field->column, i), values);
        LACE_TRY_IN(lace_shape_add_point(&pcd->builder, values), "point %lld", (long long)i + 1);
    }
    return LACE_OK;
}

static lace_status read_compressed(pcd_parser *pcd) {
    enum { SIZES_BYTES = 2 * sizeof(uint32_t) };
    const char *data = pcd->lines.rest.begin;
    const int64_t left = pcd->lines.rest.end - data - SIZES_BYTES;
    if (left < 0 || (int64_t)lace_read_unsigned(data, 4) > left)
        return LACE_FAIL(LACE_ERROR_DATA, "the compressed points are cut short");
    const int64_t packed_size = (int64_t)lace_read_unsigned(data, 4);
    const int64_t size = (int64_t)lace_read_unsigned(data + 4, 4);
    if (size > packed_size * LZF_BEST_RATIO)
        return LACE_FAIL(LACE_ERROR_DATA, "%lld bytes are promised, which %lld cannot hold",
                         (long long)size, (long long)packed_size);
    char *columns;
    LACE_TAKE(pcd->builder.pool, columns, size);
    if (size > 0 &&
        lzf_decompress(data + SIZES_BYTES, (unsigned)packed_size, columns, (unsigned)size) != size)
        return LACE_FAIL(LACE_ERROR_DATA, "the compressed points are damaged");
    LACE_TRY(read_binary(pcd, (lace_span){columns, columns + size}, true));
    lace_pool_give(pcd->builder.pool, columns);
    return LACE_OK;
}

static lace_status read_points(pcd_parser *pcd) {
    const lace_span encoding = pcd->header[DATA];
    if (lace_span_is(encoding, "ascii")) return read_text(pcd);
    if (lace_span_is(encoding, "binary")) return read_binary(pcd, pcd->lines.rest, false);
    if (lace_span_is(encoding, "binary_compressed")) return read_compressed(pcd);
    return LACE_FAIL(LACE_ERROR_DATA,
                     "DATA must be ascii, binary or binary_compressed, not \"%.*s\"",
                     LACE_SPAN_ARGS(encoding));
}

static bool recognise_pcd(lace_span start) {
    pcd_parser pcd = {.lines = lace_lines_of(start.begin, start.end - start.begin)};
    return read_header_lines(&pcd) &&
           (pcd.header[SIZE].begin || lace_span_is(pcd.header[DATA], "ascii"));
}

static lace_status parse_pcd(const char *path, lace_span contents, const lace_open_options *options,
                             lace_pool *scratch, lace_raw *raw) {
    (void)path;
    pcd_parser pcd = {.lines = lace_lines_of(contents.begin, contents.end - contents.begin),
                      .builder = {scratch, options}};
    LACE_TRY(read_header(&pcd));
    LACE_TRY(read_points(&pcd));
    return lace_shape_finish(&pcd.builder, raw);
}

static bool is_binary(lace_span contents) {
    lace_lines lines = lace_lines_of(contents.begin, contents.end - contents.begin);
    for (lace_span line; lace_lines_next(&lines, &line);)
        if (lace_span_take(&line, "DATA")) return lace_span_take(&line, "binary");
    return false;
}

const lace_format lace_format_pcd = {.name = "pcd",
                                     .kind = LACE_RAW_CLOUD,
                                     .suffixes = (const char *const[]){".pcd", NULL},
                                     .recognise = recognise_pcd,
                                     .parse = parse_pcd,
                                     .takes = LACE_TAKES_ENCODING | LACE_TAKES_POINT_COLUMNS,
                                     .is_binary = is_binary};
