#include "base/text.h"

#include "base/c_locale.h"

#include <stdlib.h>
#include <string.h>

static bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }
static bool is_digit(char c) { return c >= '0' && c <= '9'; }
static int lower(char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; }

lace_lines lace_lines_of(const char *text, int64_t size) {
    if (size <= 0) return (lace_lines){{text, text}, 0};
    const bool marked = size >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0;
    return (lace_lines){{marked ? text + 3 : text, text + size}, 0};
}

bool lace_lines_next(lace_lines *lines, lace_span *line) {
    const char *at = lines->rest.begin, *end = lines->rest.end;
    if (at == end) return false;
    while (at < end && *at != '\n' && *at != '\r') at++;
    *line = (lace_span){lines->rest.begin, at};
    if (at < end && *at++ == '\r' && at < end && *at == '\n') at++;
    lines->rest.begin = at;
    lines->number++;
    return true;
}

bool lace_span_is_comment(lace_span span) {
    static const char *const errors[] = {"#N/A",  "#DIV/0!", "#VALUE!", "#REF!",
                                         "#NUM!", "#NAME?",  "#NULL!"};
    bool comment = span.begin < span.end && *span.begin == '#';
    for (int i = 0; comment && i < LACE_COUNT_OF(errors); i++)
        comment = !lace_span_starts_with(span, errors[i]);
    return comment;
}

bool lace_lines_next_content(lace_lines *lines, lace_span *line) {
    while (lace_lines_next(lines, line)) {
        const char *comment = memchr(line->begin, '#', (size_t)(line->end - line->begin));
        if (comment && lace_span_is_comment((lace_span){comment, line->end})) line->end = comment;
        *line = lace_span_trim(*line);
        if (line->begin < line->end) return true;
    }
    return false;
}

lace_span lace_span_of(const char *text) { return (lace_span){text, text + strlen(text)}; }

lace_span lace_span_trim(lace_span span) {
    while (span.begin < span.end && is_space(*span.begin)) span.begin++;
    while (span.begin < span.end && is_space(span.end[-1])) span.end--;
    return span;
}

static bool parts_words(char c, const char *separators) {
    for (; separators && *separators; separators++)
        if (c == *separators) return true;
    return is_space(c);
}

bool lace_span_word(lace_span *rest, const char *separators, lace_span *word) {
    const char *at = rest->begin;
    while (at < rest->end && parts_words(*at, separators)) at++;
    word->begin = at;
    while (at < rest->end && !parts_words(*at, separators)) at++;
    word->end = rest->begin = at;
    return word->begin < word->end;
}

bool lace_span_starts_with(lace_span span, const char *text) {
    for (const char *at = span.begin; *text; at++, text++)
        if (at == span.end || lower(*at) != lower(*text)) return false;
    return true;
}

bool lace_span_is(lace_span span, const char *text) {
    return (size_t)(span.end - span.begin) == strlen(text) && lace_span_starts_with(span, text);
}

bool lace_span_equal(lace_span a, lace_span b) {
    const ptrdiff_t length = a.end - a.begin;
    return length == b.end - b.begin && (!length || memcmp(a.begin, b.begin, length) == 0);
}

bool lace_span_contains(lace_span span, const char *text) {
    return span.begin < span.end && memmem(span.begin, span.end - span.begin, text, strlen(text));
}

bool lace_span_take_suffix(lace_span *span, const char *suffix) {
    const ptrdiff_t length = (ptrdiff_t)strlen(suffix);
    if (span->end - span->begin < length ||
        !lace_span_starts_with((lace_span){span->end - length, span->end}, suffix))
        return false;
    span->end -= length;
    return true;
}

bool lace_span_take(lace_span *rest, const char *text) {
    *rest = lace_span_trim(*rest);
    if (!lace_span_starts_with(*rest, text)) return false;
    rest->begin += strlen(text);
    return true;
}

/* Steps over a sign, and says whether it was a minus. */
static bool take_minus(lace_span *span) {
    if (span->begin == span->end || (*span->begin != '-' && *span->begin != '+')) return false;
    return *span->begin++ == '-';
}

/* Up to 15 digits and a power of ten are both exact doubles, so one division rounds correctly. */
static bool read_short_decimal(lace_span span, double *value) {
    enum { EXACT_DIGITS = 15 };
    const bool negative = take_minus(&span);
    int64_t whole = 0, divisor = 1;
    int digits = 0;
    bool after_point = false;
    for (const char *at = span.begin; at < span.end; at++) {
        if (*at == '.' && !after_point) {
            after_point = true;
            continue;
        }
        if (!is_digit(*at) || ++digits > EXACT_DIGITS) return false;
        whole = whole * 10 + (*at - '0');
        if (after_point) divisor *= 10;
    }
    if (!digits) return false;
    *value = (negative ? -1.0 : 1.0) * ((double)whole / (double)divisor);
    return true;
}

bool lace_span_double(lace_span span, double *value) {
    if (read_short_decimal(span, value)) return true;
    char text[400]; /* room for the largest double written without an exponent */
    const size_t length = (size_t)(span.end - span.begin);
    if (!length || length >= sizeof text || is_space(*span.begin)) return false;
    memcpy(text, span.begin, length);
    text[length] = '\0';
    char *end = NULL;
    const double number = strtod_l(text, &end, lace_c_locale());
    if (end == text + length) *value = number;
    return end == text + length;
}

bool lace_span_integer(lace_span span, int64_t *value) {
    const bool negative = take_minus(&span);
    int64_t whole = 0;
    if (span.begin == span.end) return false;
    for (const char *at = span.begin; at < span.end; at++)
        if (!is_digit(*at) || __builtin_mul_overflow(whole, 10, &whole) ||
            __builtin_add_overflow(whole, *at - '0', &whole))
            return false;
    *value = negative ? -whole : whole;
    return true;
}

lace_status lace_line_numbers(lace_span *line, int count, double *values) {
    for (int i = 0; i < count; i++) {
        lace_span word;
        if (!lace_span_word(line, "", &word))
            return LACE_FAIL(LACE_ERROR_DATA, "expected a number, found the end of the line");
        if (!lace_span_double(word, &values[i]))
            return LACE_FAIL(LACE_ERROR_DATA, "expected a number, found \"%.*s\"",
                             LACE_SPAN_ARGS(word));
    }
    return LACE_OK;
}
