/* Libraries that are loaded only when they are needed. */
#ifndef LACE_BASE_LIBRARY_H
#define LACE_BASE_LIBRARY_H

#include "base/error.h"

#include <stddef.h>

/* A function or object, and where in a table its address goes. A NULL name ends a list. */
typedef struct lace_symbol {
    const char *name;
    size_t offset;
} lace_symbol;

/* Fills the table, or fails with LACE_ERROR_UNSUPPORTED. The library stays loaded for good. */
lace_status lace_library_load(const char *name, const lace_symbol *symbols, void *table);

#endif
