/* Events in delimited text: finding the header under any title, then reading the rows. */
#include "base/file.h"
#include "formats/containers/csv_records.h"
#include "formats/tables/table.h"

#include <string.h>

enum { WIDTH_SAMPLE = 41 };

typedef struct csv_table {
    lace_csv csv;
    const lace_open_options *options;
    lace_span *header; /* or NULL */
    int32_t columns;
    int64_t first_line_with[3]; /* each decimal mark */
    bool surely_decimal;        /* some comma cannot be one between thousands */
    char *word;
    int64_t word_capacity;
    lace_pool pool;
} csv_table;

typedef struct place {
    lace_span rest;
    int64_t line;
} place;

static place place_of(const lace_csv *csv) { return (place){csv->rest, csv->next_line}; }
static void go_to(lace_csv *csv, place at) { csv->rest = at.rest, csv->next_line = at.line; }

static lace_status next(lace_csv *csv) {
    LACE_TRY(lace_csv_next(csv));
    if (!csv->count || !csv->comment) return LACE_OK;
    csv->cells[0] = lace_span_trim((lace_span){csv->cells[0].begin + 1, csv->cells[0].end});
    if (csv->separator == ' ' && csv->cells[0].begin == csv->cells[0].end && csv->filled > 1) {
        memmove(csv->cells, csv->cells + 1, (size_t)--csv->count * sizeof *csv->cells);
        csv->filled--;
    }
    return LACE_OK;
}

/* How many cells of the record are numbers, and whether those count 0, 1, 2 ... */
static int32_t count_numbers(const lace_csv *csv, bool *counting) {
    int32_t numbers = 0;
    *counting = true;
    for (int32_t i = 0; i < csv->filled; i++) {
        double value;
        lace_decimal_mark mark;
        if (!lace_csv_number(csv->cells[i], &value, &mark)) continue;
        *counting &= value == numbers++ && mark == LACE_NO_MARK;
    }
    return numbers;
}

/* The commonest width of the first records that hold numbers; the greater of two as common. */
static lace_status usual_width(lace_csv *csv, int32_t *width) {
    const place start = place_of(csv);
    int32_t widths[WIDTH_SAMPLE], sampled = 0, most = 0;
    *width = 0;
    while (sampled < WIDTH_SAMPLE) {
        bool counting;
        LACE_TRY(next(csv));
        if (csv->count == 0) break;
        if (csv->comment || count_numbers(csv, &counting) == 0) continue;
        widths[sampled++] = csv->filled;
        int32_t same = 0;
        for (int32_t i = 0; i < sampled; i++) same += widths[i] == csv->filled;
        if (same > most || (same == most && csv->filled > *width))
            most = same, *width = csv->filled;
    }
    go_to(csv, start);
    return LACE_OK;
}

/* pandas numbers the columns that have no names: ",0,1,2,label" is a header. */
static bool is_event(const lace_csv *csv, int32_t width) {
    enum { SURELY_NUMBERING = 4 };
    bool counting;
    const int32_t numbers = count_numbers(csv, &counting);
    if (csv->comment || numbers == 0) return false;
    if (counting && numbers >= SURELY_NUMBERING && numbers < csv->filled) return false;
    return csv->filled >= width || 2 * numbers > width || numbers == csv->filled;
}

static bool names_a_variable(const csv_table *t) {
    const json_t *first = json_array_get(json_object_get(t->options->input, "variables"), 0);
    for (int32_t i = 0; json_is_string(first) && i < t->csv.filled; i++)
        if (lace_span_is(t->csv.cells[i], json_string_value(first))) return true;
    return false;
}

static lace_status keep_header(csv_table *t) {
    const lace_csv *csv = &t->csv;
    char *text;
    LACE_TAKE(&t->pool, t->header, csv->filled);
    LACE_TAKE(&t->pool, text, csv->cells[csv->filled - 1].end - csv->cells[0].begin);
    for (int32_t i = 0; i < csv->filled; i++) {
        t->header[i] = lace_csv_unescape(csv->cells[i], text);
        text += t->header[i].end - t->header[i].begin;
    }
    t->columns = csv->filled;
    return LACE_OK;
}

/* The header is the line above the events that names the network's first variable, or else the
 * last one as wide as they are. NumPy writes it as a comment. Leaves the reader below it. */
static lace_status find_header(csv_table *t) {
    lace_csv *csv = &t->csv;
    int32_t width;
    LACE_TRY(usual_width(csv, &width));
    if (width == 0)
        return LACE_FAIL(LACE_ERROR_DATA, "the table holds no events: no line has a number");
    t->columns = width;
    place header = {0}, before = place_of(csv);
    for (bool plain = false;; before = place_of(csv)) {
        LACE_TRY(next(csv));
        if (csv->count == 0 || is_event(csv, width)) break;
        bool counting;
        const bool sure = names_a_variable(t) && 2 * csv->filled > width;
        const bool fits =
            csv->comment
                ? !plain && csv->filled == width && !count_numbers(csv, &counting)
                : csv->filled >= width || (csv->filled > 1 && csv->filled == width - 1 && !plain);
        if (!sure && !fits) continue;
        header = before;
        plain |= !csv->comment;
        if (sure) break;
    }
    go_to(csv, header.line ? header : before);
    if (!header.line) return LACE_OK;
    LACE_TRY(next(csv));
    return keep_header(t);
}

/* Whether a number with a comma could be a whole one with its thousands marked, as 12,345. */
static bool may_be_grouped(lace_span cell) {
    enum { GROUP = 3 };
    cell.begin += *cell.begin == '-' || *cell.begin == '+';
    const int64_t leading = cell.end - cell.begin - GROUP - 1;
    return leading >= 1 && leading <= GROUP && cell.begin[leading] == ',' && *cell.begin != '0';
}

static lace_status read_number(void *context, int32_t column, double *value) {
    csv_table *t = context;
    const lace_span cell = t->csv.cells[column];
    lace_decimal_mark mark;
    if (cell.begin == cell.end) return LACE_FAIL(LACE_ERROR_DATA, "the cell is empty");
    if (!lace_csv_number(cell, value, &mark))
        return LACE_FAIL(LACE_ERROR_DATA, "\"%.*s\" is not a plain number", LACE_SPAN_ARGS(cell));
    if (mark == LACE_NO_MARK) return LACE_OK;
    if (!t->first_line_with[mark]) t->first_line_with[mark] = t->csv.line;
    if (mark == LACE_COMMA && !t->surely_decimal) t->surely_decimal = !may_be_grouped(cell);
    const int64_t other = t->first_line_with[mark == LACE_POINT ? LACE_COMMA : LACE_POINT];
    if (!other) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA,
                     "\"%.*s\" has a %s, but a number on line %lld has a %s: save the table with "
                     "one decimal mark and none between thousands",
                     LACE_SPAN_ARGS(cell), mark == LACE_POINT ? "point" : "comma", (long long)other,
                     mark == LACE_POINT ? "comma" : "point");
}

/* Spreadsheets and pandas write a column of truth values as words. */
static bool read_word(void *context, int32_t column, lace_span *word) {
    csv_table *t = context;
    const lace_span cell = t->csv.cells[column];
    double value;
    lace_decimal_mark mark;
    if (lace_csv_number(cell, &value, &mark)) return false;
    *word = lace_csv_unescape(cell, t->word);
    if (lace_span_is(cell, "true")) *word = lace_span_of("1");
    if (lace_span_is(cell, "false")) *word = lace_span_of("0");
    return true;
}

/* As where files were joined end to end. */
static bool repeats_header(const csv_table *t) {
    if (!t->header || t->csv.filled != t->columns) return false;
    for (int32_t i = 0; i < t->columns; i++)
        if (!lace_span_equal(t->header[i], t->csv.cells[i])) return false;
    return true;
}

static lace_status read_row(csv_table *t, lace_source *source) {
    const lace_csv *csv = &t->csv;
    if (csv->count < t->columns || csv->filled > t->columns)
        return LACE_FAIL(LACE_ERROR_DATA, "%d cell(s), but %s %d", csv->filled,
                         t->header ? "the header has" : "most lines have", t->columns);
    LACE_RESERVE(t->word, t->word_capacity, csv->cells[csv->count - 1].end - csv->cells[0].begin);
    return lace_table_add(source, &(lace_table_row){read_number, read_word, t});
}

static lace_status read_events(const lace_buffer *contents, csv_table *t, lace_source *source) {
    lace_csv *csv = &t->csv;
    if (contents->size == 0) return LACE_FAIL(LACE_ERROR_DATA, "the file is empty");
    if (memchr(contents->data, 0, (size_t)contents->size))
        return LACE_FAIL(LACE_ERROR_DATA, "this is not text; save a spreadsheet as CSV");
    *csv = lace_csv_begin(lace_lines_of(contents->data, contents->size).rest);
    LACE_TRY(find_header(t));
    LACE_TRY(lace_table_begin(source, t->header, t->columns, t->options));
    while (true) {
        LACE_TRY(next(csv));
        if (csv->count == 0) break;
        if (csv->comment || repeats_header(t)) continue;
        LACE_TRY_IN(read_row(t, source), "line %lld", (long long)csv->line);
    }
    if (t->first_line_with[LACE_COMMA] && !t->surely_decimal)
        lace_warn(&t->options->warnings,
                  "%s: line %lld: commas are read as decimal marks, though they could be between "
                  "thousands",
                  source->path, (long long)t->first_line_with[LACE_COMMA]);
    return lace_table_end(source);
}

static lace_status open_csv(const char *path, const lace_open_options *options,
                            lace_source *source) {
    lace_buffer contents = {0};
    csv_table t = {.options = options};
    lace_status status = lace_file_read_text(path, &contents);
    if (status == LACE_OK) {
        status = read_events(&contents, &t, source);
        if (status != LACE_OK) lace_error_prefix("%s", path);
    }
    lace_free(t.csv.cells);
    lace_free(t.word);
    lace_pool_free(&t.pool);
    lace_buffer_free(&contents);
    return status;
}

static const char *const suffixes[] = {".csv", ".tsv", NULL};

const lace_format lace_format_csv = {"csv", LACE_RAW_EVENT, suffixes, NULL, open_csv};
