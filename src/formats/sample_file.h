/* Reading a file that holds one sample. */
#ifndef LACE_FORMATS_SAMPLE_FILE_H
#define LACE_FORMATS_SAMPLE_FILE_H

#include "formats/format.h"

/* Unpacks, decodes and parses it, into `scratch`. Messages name the file. */
lace_status lace_sample_file_read(const char *path, const lace_format *format,
                                  const lace_open_options *options, lace_pool *scratch,
                                  lace_raw *raw);

#endif
