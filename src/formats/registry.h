/* The data formats, and which of them a file is in. */
#ifndef LACE_FORMATS_REGISTRY_H
#define LACE_FORMATS_REGISTRY_H

#include "formats/format.h"

/* The format that the options name, or else the one that the file's content and name show. */
lace_status lace_format_choose(const char *path, const lace_open_options *options,
                               const lace_format **format);
/* The same with no options but the format's `name`, which may be NULL. */
lace_status lace_format_find(const char *path, const char *name, const lace_format **format);
/* The best fit for a file that begins with `start`, which may be empty; or NULL. */
const lace_format *lace_format_match(const char *path, lace_span start,
                                     const lace_open_options *options);
/* The same, after reading the file's `start` into an empty buffer, as text if it is that. */
lace_status lace_format_peek(const char *path, const lace_open_options *options, lace_buffer *start,
                             const lace_format **format);

/* `name` may be NULL. */
bool lace_format_is_called(const lace_format *format, const char *name);
/* `format` may be NULL, and `start` empty. */
bool lace_format_recognises(const lace_format *format, lace_span start);
/* Whether the options name this format, or an encoder or columns that need its kind of sample. */
bool lace_format_is_wanted(const lace_format *format, const lace_open_options *options);
/* Refuses an option for reading data that the format does not take. */
lace_status lace_format_check_options(const char *path, const lace_format *format,
                                      const lace_open_options *options);

#endif
