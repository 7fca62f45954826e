#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char message[LACE_MESSAGE_BYTES];

/* Messages quote bits of damaged files, and must stay one harmless line. A long one loses its
 * middle, since it begins with the file and ends with the cause. */
static void format_line(char *line, const char *format, va_list arguments) {
    enum { END_BYTES = LACE_MESSAGE_BYTES / 2 - sizeof "..." };
    char whole[8 * LACE_MESSAGE_BYTES];
    if (vsnprintf(whole, sizeof whole, format, arguments) < 0) whole[0] = '\0';
    const size_t length = strlen(whole);
    if (length < LACE_MESSAGE_BYTES)
        memcpy(line, whole, length + 1);
    else
        (void)snprintf(line, LACE_MESSAGE_BYTES, "%.*s...%.*s", END_BYTES, whole, END_BYTES,
                       whole + length - END_BYTES);
    for (char *c = line; *c; c++)
        if ((unsigned char)*c < ' ' || *c == '\x7f') *c = '?';
}

const char *lace_last_error(void) { return message; }

void lace_error_set(const char *format, ...) {
    char line[LACE_MESSAGE_BYTES]; /* the arguments may include the old message */
    va_list arguments;
    va_start(arguments, format);
    format_line(line, format, arguments);
    va_end(arguments);
    memcpy(message, line, strlen(line) + 1);
}

void lace_error_prefix(const char *format, ...) {
    char place[LACE_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    format_line(place, format, arguments);
    va_end(arguments);
    lace_error_set("%s: %s", place, message);
}

void lace_warn(const lace_warnings *warnings, const char *format, ...) {
    if (!warnings || !warnings->report) return;
    char line[LACE_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    format_line(line, format, arguments);
    va_end(arguments);
    warnings->report(warnings->context, line);
}
