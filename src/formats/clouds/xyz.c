/* Points as lines of text (XYZ, PTS, CSV), with or without a line that names the columns. */
#include "formats/clouds/shape_builder.h"
#include "formats/clouds/shape_formats.h"
#include "formats/containers/csv_records.h"

#include <math.h>
#include <string.h>

enum { MOST_COLUMNS = 256, MOST_TITLE_LINES = 64, PTS_COLUMNS = 7 };

typedef struct text_row {
    int32_t count;
    lace_span cells[MOST_COLUMNS];
} text_row;

typedef struct xyz_parser {
    lace_lines lines;
    char separator; /* a space stands for any run of white space */
    bool counted;   /* runs of points begin with their count, as in PTS */
    int32_t column_count;
    lace_role roles[MOST_COLUMNS];
    lace_shape_builder builder;
} xyz_parser;

static bool contains(lace_span span, char c) {
    return memchr(span.begin, c, (size_t)(span.end - span.begin)) != NULL;
}

/* In "1,5 2,5 3,5" the commas are decimal; in "1,2,3" and "1, 2, 3" they part the cells. */
static char separator_of(lace_span line) {
    for (const char *c = ";|"; *c; c++)
        if (contains(line, *c)) return *c;
    if (!contains(line, ',')) return ' ';
    int numbers = 0;
    for (lace_span word; lace_span_word(&line, "", &word); numbers++) {
        const char *comma = memchr(word.begin, ',', (size_t)(word.end - word.begin));
        if (comma && (comma == word.begin || comma + 1 == word.end ||
                      contains((lace_span){comma + 1, word.end}, ',')))
            return ',';
    }
    return numbers >= 3 ? ' ' : ',';
}

static void split(lace_span line, char separator, text_row *row) {
    row->count = lace_csv_split(line, separator, row->cells, MOST_COLUMNS);
}

/* Takes a decimal comma too. An empty cell is NaN. */
static bool read_cell(lace_span cell, double *value) {
    *value = NAN;
    return cell.begin == cell.end || lace_csv_number(cell, value, &(lace_decimal_mark){0});
}

/* Header lines may be marked as comments, and names may be followed by units: "//X [m]". */
static lace_span without_marks(lace_span line) {
    while (line.begin < line.end && *line.begin && strchr("#/% \t", *line.begin)) line.begin++;
    return line;
}

static bool read_names(xyz_parser *xyz, lace_span line) {
    text_row row;
    line = without_marks(line);
    const char separator = separator_of(line);
    split(line, separator, &row);
    lace_shape_builder named = xyz->builder;
    int32_t count = 0;
    for (int32_t c = 0; c < row.count; c++) {
        lace_span name = row.cells[c];
        if (separator == ' ' && name.begin < name.end && strchr("([", *name.begin)) continue;
        if (!lace_span_word(&row.cells[c], "([", &name)) name.end = name.begin;
        xyz->roles[count++] = lace_shape_declare_stored(&named, lace_role_of(name),
                                                        (lace_scalar_type){LACE_SCALAR_FLOAT});
    }
    if (!named.has[LACE_ROLE_X] || !named.has[LACE_ROLE_Y] || !named.has[LACE_ROLE_Z]) return false;
    xyz->builder = named;
    xyz->column_count = count;
    return true;
}

/* False unless the row begins with three numbers. */
static bool name_by_position(xyz_parser *xyz, const text_row *row) {
    double values[MOST_COLUMNS] = {0};
    int32_t numbers = 0;
    while (numbers < row->count && read_cell(row->cells[numbers], &values[numbers])) numbers++;
    if (numbers < 3) return false;
    xyz->column_count = row->count;
    for (int32_t c = numbers; c < row->count; c++) xyz->roles[c] = LACE_ROLE_NONE;
    lace_roles_by_position(values, numbers, xyz->roles);
    /* A PTS file gives a count, then x, y, z, intensity, red, green, blue: the roles' own order. */
    for (int32_t c = 0; xyz->counted && numbers == PTS_COLUMNS && c < numbers; c++)
        xyz->roles[c] = c;
    for (int32_t c = 0; c < numbers; c++) xyz->builder.has[xyz->roles[c]] = true;
    return true;
}

static bool is_count(lace_span line) {
    int64_t count;
    return lace_span_integer(lace_span_trim(line), &count);
}

/* Steps over titles, to just after the names of the columns or just before the first point. */
static lace_status find_columns(xyz_parser *xyz) {
    lace_span line, title = lace_span_of("");
    text_row row, title_row;
    lace_lines before = xyz->lines;
    for (int titles = 0; titles < MOST_TITLE_LINES && lace_lines_next(&xyz->lines, &line);) {
        if (read_names(xyz, line)) return LACE_OK;
        lace_lines one = {line};
        if (!lace_lines_next_content(&one, &line)) continue;
        split(line, separator_of(line), &row);
        xyz->counted = is_count(title);
        if (name_by_position(xyz, &row)) {
            split(title, separator_of(line), &title_row);
            if (title_row.count == row.count && !lace_span_starts_with(title, "//"))
                return LACE_FAIL(LACE_ERROR_DATA,
                                 "line %lld: \"%.*s\" is no point, and does not name columns x, y "
                                 "and z",
                                 (long long)before.number, LACE_SPAN_ARGS(title));
            xyz->lines = before;
            return LACE_OK;
        }
        title = line;
        before = xyz->lines;
        titles++;
    }
    return LACE_FAIL(LACE_ERROR_DATA,
                     "no line near the start has three numbers or the names x, y and z%s",
                     contains(title, '\0') ? "; this is not text" : "");
}

static lace_status read_point(xyz_parser *xyz, lace_span line) {
    if (lace_span_starts_with(line, "//") || (xyz->counted && is_count(line))) return LACE_OK;
    if (!xyz->separator) xyz->separator = separator_of(line);
    text_row row;
    split(line, xyz->separator, &row);
    if (row.count == 0) return LACE_OK;
    if (row.count > xyz->column_count || (row.count < xyz->column_count && xyz->separator == ' '))
        return LACE_FAIL(LACE_ERROR_DATA, "expected %d values, found %d", xyz->column_count,
                         row.count);
    double values[LACE_ROLE_COUNT] = {0};
    for (int32_t c = 0; c < xyz->column_count; c++) {
        const lace_role role = xyz->roles[c];
        if (c >= row.count && role <= LACE_ROLE_Z)
            return LACE_FAIL(LACE_ERROR_DATA, "column %d, a coordinate, is missing", c + 1);
        const lace_span cell = c < row.count ? row.cells[c] : (lace_span){0};
        if (role != LACE_ROLE_NONE && !read_cell(cell, &values[role]))
            return LACE_FAIL(LACE_ERROR_DATA, "column %d: expected a number, found \"%.*s\"", c + 1,
                             LACE_SPAN_ARGS(cell));
    }
    return lace_shape_add_point(&xyz->builder, values);
}

/* Other tables are text too, so only named coordinates are a sure sign. Below a title they must
 * be parted by more than spaces, as other formats' headers and comments speak of x, y and z. */
static bool recognise_xyz(lace_span start) {
    xyz_parser xyz = {.lines = lace_lines_of(start.begin, start.end - start.begin)};
    for (lace_span line; xyz.lines.number < MOST_TITLE_LINES && lace_lines_next(&xyz.lines, &line);)
        if (read_names(&xyz, line))
            return xyz.lines.number == 1 || separator_of(line) != ' ' || contains(line, '\t');
    return false;
}

static lace_status parse_xyz(const char *path, lace_span contents, const lace_open_options *options,
                             lace_pool *scratch, lace_raw *raw) {
    (void)path;
    (void)options;
    xyz_parser xyz = {.lines = lace_lines_of(contents.begin, contents.end - contents.begin),
                      .builder = {scratch}};
    LACE_TRY(find_columns(&xyz));
    LACE_TRY(lace_shape_reserve(&xyz.builder, 0));
    for (lace_span line; lace_lines_next_content(&xyz.lines, &line);)
        LACE_TRY_IN(read_point(&xyz, line), "line %lld", (long long)xyz.lines.number);
    lace_shape_finish(&xyz.builder, raw);
    return LACE_OK;
}

const lace_format lace_format_xyz = {.name = "xyz",
                                     .kind = LACE_RAW_CLOUD,
                                     .suffixes = (const char *const[]){".xyz", ".xyzn", ".xyzrgb",
                                                                       ".pts", ".asc", ".csv",
                                                                       ".tsv", ".txt", NULL},
                                     .recognise = recognise_xyz,
                                     .parse = parse_xyz,
                                     .takes = LACE_TAKES_ENCODING};
