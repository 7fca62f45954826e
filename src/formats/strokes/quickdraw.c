/* Quick Draw's NDJSON: an object a line, with "word" and "drawing": [[[x...], [y...], [t...]],
 * ...]. The simplified files have no times. The numbers are scanned here, not by jansson, as that
 * happens for each sample in each epoch and must not allocate. */
#include "formats/strokes/pen.h"
#include "formats/strokes/records.h"

#include <math.h>
#include <string.h>

enum { SHORTEST_POINT = 4 };

/* Moves `rest` on to the value of a key, given with its quotes. */
static bool seek(lace_span *rest, const char *key) {
    for (;;) {
        const char *at = memmem(rest->begin, (size_t)(rest->end - rest->begin), key, strlen(key));
        if (!at) return false;
        rest->begin = at + strlen(key);
        if (lace_span_take(rest, ":")) return true;
    }
}

/* Takes a list off `rest`, and gives what is between its brackets. */
static bool take_list(lace_span *rest, lace_span *items) {
    if (!lace_span_take(rest, "[")) return false;
    const char *close = memchr(rest->begin, ']', (size_t)(rest->end - rest->begin));
    if (!close) return false;
    *items = (lace_span){rest->begin, close};
    rest->begin = close + 1;
    return true;
}

static lace_status fail_shape(void) {
    return LACE_FAIL(LACE_ERROR_DATA,
                     "\"drawing\" must be a list of strokes, each [[x...], [y...]] "
                     "or [[x...], [y...], [t...]]");
}

static lace_status read_stroke(lace_span *rest, lace_pen *pen) {
    lace_span lists[3];
    int count = 0;
    if (!lace_span_take(rest, "[")) return fail_shape();
    do {
        if (count == LACE_COUNT_OF(lists) || !take_list(rest, &lists[count++])) return fail_shape();
    } while (lace_span_take(rest, ","));
    if (count < 2 || !lace_span_take(rest, "]")) return fail_shape();
    for (;;) {
        double xyt[] = {0, 0, NAN};
        int found = 0;
        for (int i = 0; i < count; i++) {
            lace_span word;
            if (!lace_span_word(&lists[i], ",", &word)) continue;
            if (!lace_pen_number(word, &xyt[i]))
                return LACE_FAIL(LACE_ERROR_DATA, "\"%.*s\" is not a coordinate",
                                 LACE_SPAN_ARGS(word));
            found++;
        }
        if (found == 0) return LACE_OK;
        if (found < count) return LACE_FAIL(LACE_ERROR_DATA, "a stroke's lists differ in length");
        lace_pen_add(pen, xyt[0], xyt[1], xyt[2]);
    }
}

static lace_status decode(lace_span rest, lace_pool *scratch, lace_strokes *strokes) {
    lace_pen pen;
    LACE_TRY(lace_pen_begin(&pen, (rest.end - rest.begin) / SHORTEST_POINT, scratch));
    if (!lace_span_take(&rest, "[")) return fail_shape();
    for (bool first = true; !lace_span_take(&rest, "]"); first = false) {
        if (!first && !lace_span_take(&rest, ",")) return fail_shape();
        LACE_TRY(read_stroke(&rest, &pen));
        lace_pen_lift(&pen);
    }
    return lace_pen_finish(&pen, strokes);
}

static lace_status index_line(lace_span line, int64_t number, lace_records *records) {
    lace_span drawing = line, word = line;
    if (*line.begin != '{' || line.end[-1] != '}' || !seek(&drawing, "\"drawing\""))
        return LACE_FAIL(LACE_ERROR_DATA,
                         "expected a whole JSON object with a \"drawing\", on one line");
    lace_span rest = drawing;
    if (seek(&rest, "\"drawing\""))
        return LACE_FAIL(LACE_ERROR_DATA, "it has two drawings: give each a line of its own");
    if (!seek(&word, "\"word\""))
        return lace_records_add(records, drawing, number, lace_span_of(""));
    json_t *name = json_loadb(word.begin, (size_t)(word.end - word.begin),
                              JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, NULL);
    const lace_status status =
        json_is_string(name)
            ? lace_records_add(records, drawing, number, lace_span_of(json_string_value(name)))
            : LACE_FAIL(LACE_ERROR_DATA, "\"word\" must be text, in UTF-8");
    json_decref(name);
    return status;
}

static lace_status index_lines(lace_span contents, lace_records *records) {
    lace_lines lines = lace_lines_of(contents.begin, contents.end - contents.begin);
    for (lace_span line; lace_lines_next(&lines, &line);) {
        line = lace_span_trim(line);
        if (line.begin == line.end || *line.begin == '#') continue;
        LACE_TRY_IN(index_line(line, lines.number, records), "line %lld", (long long)lines.number);
    }
    return LACE_OK;
}

static bool recognise(lace_span start) {
    lace_span rest = lace_lines_of(start.begin, start.end - start.begin).rest;
    return lace_span_take(&rest, "{") && seek(&rest, "\"drawing\"") && lace_span_take(&rest, "[");
}

static lace_status open_file(const char *path, const lace_open_options *options,
                             lace_source *source) {
    static const lace_record_syntax syntax = {"line", index_lines, decode, .textual = true};
    return lace_records_open(path, &syntax, options, source);
}

static const char *const suffixes[] = {".ndjson", ".jsonl", NULL};

const lace_format lace_format_quickdraw = {.name = "quickdraw",
                                           .kind = LACE_RAW_STROKES,
                                           .suffixes = suffixes,
                                           .recognise = recognise,
                                           .open = open_file,
                                           .takes = LACE_TAKES_ENCODING};
