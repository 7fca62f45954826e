/* The classes that the LAS specification defines. */
#ifndef LACE_FORMATS_CLOUDS_LAS_ASPRS_H
#define LACE_FORMATS_CLOUDS_LAS_ASPRS_H

#include "data/source.h"

typedef struct lace_asprs_class {
    const char *name;
    uint8_t color[3]; /* as maps commonly have it */
} lace_asprs_class;

/* NULL unless the source is LAS, its labels are its classification, and the id is defined.
 * `label_column` is the one that was chosen, or NULL. */
const lace_asprs_class *lace_asprs_class_of(const lace_source *source, const char *label_column,
                                            int64_t id);

#endif
