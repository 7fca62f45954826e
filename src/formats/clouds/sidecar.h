/* Files that accompany a cloud, with its labels or other values of its points. */
#ifndef LACE_FORMATS_CLOUDS_SIDECAR_H
#define LACE_FORMATS_CLOUDS_SIDECAR_H

#include "base/pool.h"
#include "base/text.h"
#include "data/raw.h"

/* Where to look, given the cloud's file "<name><cloud_suffix>". */
typedef struct lace_sidecar {
    const char *cloud_suffix;
    const char *folder; /* from the cloud's folder, ending in a slash; or empty */
    const char *suffix; /* follows the name */
} lace_sidecar;

/* Sets one of the shape's arrays from a file's contents. */
typedef lace_status lace_sidecar_parser(lace_span contents, lace_pool *pool, lace_shape *shape);

/* Parses the first of the places that has a file, compressed or not. None is no error. */
lace_status lace_sidecar_read(const char *cloud_path, const lace_sidecar *places, int place_count,
                              lace_sidecar_parser *parse, lace_pool *pool, lace_shape *shape);

#endif
