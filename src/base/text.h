/* Scanning text as people save it, without regard to the locale. */
#ifndef LACE_BASE_TEXT_H
#define LACE_BASE_TEXT_H

#include "base/memory.h"

typedef struct lace_span {
    const char *begin, *end;
} lace_span;

/* For printf's "%.*s", cut short enough for a message. */
#define LACE_SPAN_ARGS(span) (int)LACE_MIN((span).end - (span).begin, 60), (span).begin

typedef struct lace_lines {
    lace_span rest;
    int64_t number; /* of the line last given, from 1 */
} lace_lines;

/* Skips a UTF-8 byte-order mark. Lines end in LF, CRLF or CR. */
lace_lines lace_lines_of(const char *text, int64_t size);
bool lace_lines_next(lace_lines *lines, lace_span *line);
/* Gives a line without its "#" comment and outer space, skipping those left empty. */
bool lace_lines_next_content(lace_lines *lines, lace_span *line);
/* Whether it starts with "#", but not as a spreadsheet's error such as #N/A does. */
bool lace_span_is_comment(lace_span span);

lace_span lace_span_of(const char *text);
lace_span lace_span_trim(lace_span span);
/* Takes the next word off `rest`; words are parted by white space and any of `separators`. */
bool lace_span_word(lace_span *rest, const char *separators, lace_span *word);
bool lace_span_is(lace_span span, const char *text);          /* in any case */
bool lace_span_starts_with(lace_span span, const char *text); /* in any case */
/* Byte for byte. */
bool lace_span_equal(lace_span a, lace_span b);
bool lace_span_contains(lace_span span, const char *text);
/* Takes `suffix` off the span if it ends so, in any case. */
bool lace_span_take_suffix(lace_span *span, const char *suffix);
/* Trims `rest`, and takes `text` off it if that comes next, in any case. */
bool lace_span_take(lace_span *rest, const char *text);
/* False unless the whole span is a number. "nan" and "inf" are doubles. */
bool lace_span_double(lace_span span, double *value);
bool lace_span_integer(lace_span span, int64_t *value);
/* Takes `count` numbers off a line. */
lace_status lace_line_numbers(lace_span *line, int count, double *values);

#endif
