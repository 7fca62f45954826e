#include "formats/containers/csv_records.h"

#include <string.h>

enum { MAX_CELLS = 1 << 22, SAMPLE_RECORDS = 40, SAMPLE_BYTES = 1 << 20 };

static const char no_break_space[] = "\xC2\xA0";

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
        if (csv->comment && ends_line(csv, at)) break;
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
    const bool opens = begin < csv->rest.end && *begin == '"';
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

/* What the first records look like under one separator. */
typedef struct separation {
    int64_t number_bytes; /* in numbers that have neighbours */
    int records, parted;
} separation;

static bool holds_any(lace_span text, const char *characters) {
    for (; *characters; characters++)
        if (memchr(text.begin, *characters, (size_t)(text.end - text.begin))) return true;
    return false;
}

/* Names hold spaces too, as in "room 101,2", so spaces do not count where something else parts. */
static void try_record(lace_csv *csv, bool with_comments, separation *total) {
    const char *at = csv->rest.begin;
    int64_t numbers = 0, words = 0, bytes = 0;
    bool leftover = false;
    csv->comment = lace_span_is_comment(csv->rest);
    for (;; at++) {
        const lace_span cell = read_cell(csv, &at);
        if (lace_csv_is_number(cell)) {
            numbers++;
            bytes += cell.end - cell.begin;
        } else if (cell.begin != cell.end) {
            words++;
            leftover |= at == cell.end && holds_any(cell, ";|,");
        }
        if (ends_line(csv, at)) break;
    }
    leftover |= numbers <= words && holds_any((lace_span){csv->rest.begin, at}, "\t");
    csv->rest.begin = at + (at < csv->rest.end);
    if (numbers + words == 0 || (csv->comment && !with_comments)) return;
    total->records++;
    if (numbers + words == 1 || (csv->separator == ' ' && leftover)) return;
    total->parted++;
    total->number_bytes += bytes;
}

static separation try_separator(lace_span text, char separator, bool with_comments) {
    lace_csv csv = {text, .separator = separator};
    separation total = {0};
    while (csv.rest.begin < text.end && total.records < SAMPLE_RECORDS &&
           (total.records <= 2 || csv.rest.begin - text.begin < SAMPLE_BYTES))
        try_record(&csv, with_comments, &total);
    return total.records || with_comments ? total : try_separator(text, separator, true);
}

char lace_csv_separator(lace_span text) {
    static const char candidates[] = ";\t|, ";
    char best = 0;
    int64_t most = 0;
    for (const char *candidate = candidates; *candidate; candidate++) {
        const separation tried = try_separator(text, *candidate, false);
        if (tried.number_bytes <= most && (best || 2 * tried.parted <= tried.records)) continue;
        best = *candidate;
        most = tried.number_bytes;
    }
    return (char)(best ? best : candidates[0]);
}

lace_csv lace_csv_begin(lace_span text) {
    static const char declaration[] = "sep=";
    lace_lines lines = {text};
    lace_span first;
    if (lace_lines_next(&lines, &first) && lace_span_starts_with(first, declaration) &&
        first.end - first.begin == sizeof declaration)
        return (lace_csv){lines.rest, 2, first.end[-1]};
    return (lace_csv){text, 1, lace_csv_separator(text)};
}

/* Where the unit's bracket opens, or the cell's end. The 3 of "hit[3]" is an index. */
static const char *unit_start(lace_span cell) {
    if (cell.begin == cell.end || (cell.end[-1] != ']' && cell.end[-1] != ')')) return cell.end;
    const char *open =
        memrchr(cell.begin, cell.end[-1] == ']' ? '[' : '(', (size_t)(cell.end - cell.begin));
    if (!open || open == cell.begin) return cell.end;
    int64_t index;
    const bool indexed = lace_span_integer((lace_span){open + 1, cell.end - 1}, &index);
    return indexed && !is_blank(open[-1]) ? cell.end : open;
}

lace_span lace_csv_name(lace_span cell) { return trim((lace_span){cell.begin, unit_start(cell)}); }

lace_span lace_csv_unit(lace_span cell) {
    const char *open = unit_start(cell);
    return open == cell.end ? (lace_span){open, open} : trim((lace_span){open + 1, cell.end - 1});
}

lace_span lace_csv_unescape(lace_span cell, char *text) {
    char *end = text;
    for (const char *at = cell.begin; at < cell.end; at++) {
        *end++ = *at;
        at += *at == '"' && at + 1 < cell.end && at[1] == '"';
    }
    return (lace_span){text, end};
}

void lace_csv_put_name(lace_buffer *line, const char *name) {
    double number = 0;
    const bool formula =
        name[0] && strchr("=+-@\t\r", name[0]) && !lace_span_double(lace_span_of(name), &number);
    const bool quoted = strpbrk(name, ",;\"\t\r\n") != NULL;
    if (quoted) lace_buffer_append(line, "\"", 1);
    if (formula) lace_buffer_append(line, "'", 1);
    for (const char *quote; (quote = strchr(name, '"')); name = quote + 1)
        lace_buffer_print(line, "%.*s\"\"", (int)(quote - name), name);
    lace_buffer_print(line, "%s%s,", name, quoted ? "\"" : "");
}
