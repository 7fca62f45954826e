/* Opening a file or a folder as a source of samples. */
#ifndef LACE_DATASETS_OPEN_H
#define LACE_DATASETS_OPEN_H

#include "formats/registry.h"

/* `options` may be NULL, and need not outlive the call. */
lace_status lace_source_open(const char *path, const lace_open_options *options,
                             lace_source **source);

#endif
