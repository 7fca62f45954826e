#include "formats/containers/csv_records.h"

#include <string.h>

enum { MAX_CELLS = 1 << 22, SAMPLE_RECORDS = 40, SAMPLE_BYTES = 1 << 20, NUMBER_BYTES = 400 };

static const char no_break_space[] = "\xC2\xA0", minus_sign[] = "\xE2\x88\x92";

static bool ends_line(const lace_csv *csv, const char *at) {
    return at == csv->rest.end || *at == '\n' || *at == '\r';
}

static bool is_blank(char c) { return c == ' ' || c == '\t'; }

static bool ends_cell(const lace_csv *csv, const char *at) {
    return ends_line(csv, at) || *at == csv->separator || (csv->separator == ' ' && *at == '\t');
}

static const char *skip_blanks(const lace_csv *csv, const char *at) {
    while (at < csv->rest.end && is_blank(*at) && !(*at == '\t' && csv->separator == '\t')) at++;
    return at;
}

static lace_span trim(lace_span cell) {
    const int width = sizeof no_break_space - 1;
    for (cell = lace_span_trim(cell); cell.end - cell.begin >= width; cell = lace_span_trim(cell)) {
        if (memcmp(cell.begin, no_break_space, width) == 0)
            cell.begin += width;
        else if (memcmp(cell.end - width, no_break_space, width) == 0)
            cell.end -= width;
        else
            break;
    }
    return cell;
}

/* The quote that closes the cell opened at `open`, or NULL if none does: the quote is then just
 * a character. */
static const char *closing_quote(const lace_csv *csv, const char *open) {
    for (const char *at = open + 1; at < csv->rest.end; at++) {
        if (*at != '"') continue;
        if (at + 1 < csv->rest.end && at[1] == '"')
            at++;
        else
            return ends_cell(csv, at + 1) || ends_cell(csv, skip_blanks(csv, at + 1)) ? at : NULL;
    }
    return NULL;
}

/* Reads the cell at `*at`, and leaves that on what ends it. */
static lace_span read_cell(lace_csv *csv, const char **at) {
    const char *begin = skip_blanks(csv, *at), *end = begin;
    const bool opens = begin < csv->rest.end && *begin == '"' && !csv->comment;
    const char *close = opens ? closing_quote(csv, begin) : NULL;
    if (close)
        for (; end < close; end++) csv->next_line += *end == '\n';
    while (!ends_cell(csv, end)) end++;
    *at = end;
    return trim(close ? (lace_span){begin + 1, close} : (lace_span){begin, end});
}

static lace_status read_record(lace_csv *csv) {
    const char *at = csv->rest.begin;
    csv->line = csv->next_line++;
    csv->count = csv->filled = 0;
    csv->comment = lace_span_is_comment(csv->rest);
    at += csv->comment;
    for (;; at++) {
        if (csv->count == MAX_CELLS)
            return LACE_FAIL(LACE_ERROR_DATA, "line %lld has more than %d cells",
                             (long long)csv->line, MAX_CELLS);
        if (csv->count == csv->capacity) LACE_RESERVE(csv->cells, csv->capacity, csv->count + 1);
        const lace_span cell = csv->cells[csv->count++] = read_cell(csv, &at);
        if (cell.begin != cell.end) csv->filled = csv->count;
        if (ends_line(csv, at)) break;
    }
    if (at < csv->rest.end && *at++ == '\r' && at < csv->rest.end && *at == '\n') at++;
    csv->rest.begin = at;
    return LACE_OK;
}

lace_status lace_csv_next(lace_csv *csv) {
    while (csv->rest.begin < csv->rest.end) {
        LACE_TRY(read_record(csv));
        if (csv->filled > 0) return LACE_OK;
    }
    csv->count = csv->filled = 0;
    return LACE_OK;
}

int32_t lace_csv_split(lace_span line, char separator, lace_span *cells, int32_t capacity) {
    lace_csv csv = {line, .separator = separator};
    const char *at = line.begin;
    for (; csv.count < capacity; at++) {
        const lace_span cell = cells[csv.count++] = read_cell(&csv, &at);
        if (cell.begin != cell.end) csv.filled = csv.count;
        if (ends_line(&csv, at)) break;
    }
    return csv.filled;
}

bool lace_csv_number(lace_span cell, double *value, lace_decimal_mark *mark) {
    const size_t length = (size_t)(cell.end - cell.begin);
    const char *comma = memchr(cell.begin, ',', length);
    *mark = comma ? LACE_COMMA : memchr(cell.begin, '.', length) ? LACE_POINT : LACE_NO_MARK;
    const bool signed_in_unicode = lace_span_starts_with(cell, minus_sign);
    if (!comma && !signed_in_unicode) return lace_span_double(cell, value);
    if (length >= NUMBER_BYTES || comma == cell.end - 1) return false;
    char text[NUMBER_BYTES];
    memcpy(text, cell.begin, length);
    if (comma) text[comma - cell.begin] = '.';
    const size_t skipped = signed_in_unicode ? strlen(minus_sign) - 1 : 0;
    if (signed_in_unicode) text[skipped] = '-';
    return lace_span_double((lace_span){text + skipped, text + length}, value);
}

/* How many bytes of the first records are in numbers that have neighbours. */
static lace_status score(lace_csv *csv, int64_t *bytes) {
    const lace_csv start = *csv;
    *bytes = 0;
    for (int i = 0; i < SAMPLE_RECORDS; i += !csv->comment) {
        LACE_TRY(lace_csv_next(csv));
        double value;
        lace_decimal_mark mark;
        for (int32_t c = 0; csv->filled > 1 && !csv->comment && c < csv->filled; c++)
            if (lace_csv_number(csv->cells[c], &value, &mark))
                *bytes += csv->cells[c].end - csv->cells[c].begin;
        if (!csv->count || (i > 1 && csv->rest.begin - start.rest.begin > SAMPLE_BYTES)) break;
    }
    csv->rest = start.rest;
    csv->next_line = start.next_line;
    return LACE_OK;
}

lace_status lace_csv_choose_separator(lace_csv *csv) {
    static const char candidates[] = ";\t|, ", declaration[] = "sep=";
    lace_lines lines = {csv->rest};
    lace_span first;
    if (lace_lines_next(&lines, &first) && lace_span_starts_with(first, declaration) &&
        first.end - first.begin == sizeof declaration) {
        *csv = (lace_csv){lines.rest, csv->next_line + 1, first.end[-1]};
        return LACE_OK;
    }
    char best = candidates[0];
    int64_t most = 0, bytes;
    for (const char *candidate = candidates; *candidate; candidate++) {
        csv->separator = *candidate;
        LACE_TRY(score(csv, &bytes));
        if (bytes > most) most = bytes, best = *candidate;
    }
    csv->separator = best;
    return LACE_OK;
}

lace_span lace_csv_unescape(lace_span cell, char *text) {
    char *end = text;
    for (const char *at = cell.begin; at < cell.end; at++) {
        *end++ = *at;
        at += *at == '"' && at + 1 < cell.end && at[1] == '"';
    }
    return (lace_span){text, end};
}
