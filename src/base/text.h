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

lace_span lace_span_of(const char *text);
lace_span lace_span_trim(lace_span span);
/* Takes the next word off `rest`; words are parted by white space and any of `separators`. */
bool lace_span_word(lace_span *rest, const char *separators, lace_span *word);
bool lace_span_is(lace_span span, const char *text);          /* in any case */
bool lace_span_starts_with(lace_span span, const char *text); /* in any case */
/* False unless the whole span is a number. "nan" and "inf" are doubles. */
bool lace_span_double(lace_span span, double *value);
bool lace_span_integer(lace_span span, int64_t *value);

#endif
