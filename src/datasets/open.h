/* Opening a file or folder of samples, whatever its format. */
#ifndef LACE_DATASETS_OPEN_H
#define LACE_DATASETS_OPEN_H

#include "formats/format.h"

/* Recognises a file by content, then by name, unless `name` gives the format. */
lace_status lace_format_find(const char *path, const char *name, const lace_format **format);

/* The format of a file that begins with `start`, which may be empty; or NULL. Where several
 * formats fit, as for a .csv, those of the kind that `options` call for come first. */
const lace_format *lace_format_match(const char *path, lace_span start,
                                     const lace_open_options *options);
/* Whether the options name an encoder or columns that need this format's kind of sample. */
bool lace_format_is_wanted(const lace_format *format, const lace_open_options *options);

/* `options` may be NULL. */
lace_status lace_source_open(const char *path, const lace_open_options *options,
                             lace_source **source);

#endif
