/* Opening a file or folder of samples, whatever its format. */
#ifndef LACE_FORMATS_OPEN_H
#define LACE_FORMATS_OPEN_H

#include "formats/format.h"

/* Recognises a file by content, then by name, unless `name` gives the format. */
lace_status lace_format_find(const char *path, const char *name, const lace_format **format);

lace_status lace_source_open(const char *path, const lace_open_options *options,
                             lace_source **source);

#endif
