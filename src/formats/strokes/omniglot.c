/* Omniglot's strokes: START, then lines of x,y,t with y up, and BREAK after each stroke. */
#include "formats/strokes/pen.h"

#include <math.h>

enum { SHORTEST_POINT_LINE = 4 };

/* A spreadsheet pads a short row with separators. */
static bool is_keyword(lace_span line, const char *keyword) {
    lace_span word;
    return lace_span_word(&line, ",;\"", &word) && lace_span_is(word, keyword) &&
           !lace_span_word(&line, ",;\"", &word);
}

static bool recognise(lace_span start) {
    lace_lines lines = lace_lines_of(start.begin, start.end - start.begin);
    lace_span line;
    return lace_lines_next_content(&lines, &line) && is_keyword(line, "START");
}

static lace_status parse(const char *path, lace_span contents, const lace_open_options *options,
                         lace_pool *scratch, lace_raw *raw) {
    (void)path;
    (void)options;
    const int64_t size = contents.end - contents.begin;
    lace_lines lines = lace_lines_of(contents.begin, size);
    lace_span line;
    if (!lace_lines_next_content(&lines, &line) || !is_keyword(line, "START"))
        return LACE_FAIL(LACE_ERROR_DATA, "it does not begin with START, as Omniglot's strokes do");
    lace_pen pen;
    LACE_TRY(lace_pen_begin(&pen, size / SHORTEST_POINT_LINE, scratch));
    while (lace_lines_next_content(&lines, &line)) {
        double xyt[] = {0, 0, NAN};
        const int count = lace_pen_numbers(line, xyt, LACE_COUNT_OF(xyt));
        if (count >= 2)
            lace_pen_add(&pen, xyt[0], -xyt[1], xyt[2]);
        else if (is_keyword(line, "BREAK"))
            lace_pen_lift(&pen);
        else if (count != 0)
            return LACE_FAIL(LACE_ERROR_DATA, "line %lld: expected x,y,t or BREAK, found \"%.*s\"",
                             (long long)lines.number, LACE_SPAN_ARGS(line));
    }
    raw->strokes = lace_pen_finish(&pen);
    return LACE_OK;
}

const lace_format lace_format_omniglot = {.name = "omniglot",
                                          .kind = LACE_RAW_STROKES,
                                          .recognise = recognise,
                                          .parse = parse,
                                          .takes = LACE_TAKES_ENCODING};
