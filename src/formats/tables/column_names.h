/* Finding a table's columns by name, however it is spelt. */
#ifndef LACE_FORMATS_TABLES_COLUMN_NAMES_H
#define LACE_FORMATS_TABLES_COLUMN_NAMES_H

#include "base/buffer.h"
#include "base/names.h"

/* Keys, and the column that has each; -1 where several have. */
typedef struct lace_column_keys {
    lace_names keys;
    int32_t *columns;
    int64_t capacity;
} lace_column_keys;

/* Start from an empty `names`, which stays the caller's. */
typedef struct lace_column_index {
    lace_names *names;
    lace_column_keys loose, unitless;
    lace_buffer key; /* scratch; a search that runs out of memory leaves its status here */
} lace_column_index;

/* Adds the next column, whose name must be new. */
lace_status lace_column_index_add(lace_column_index *index, lace_span name);
/* The column of just this name; else the one that has it in another case, or as "vars_3" for
 * "vars[3]"; else the one that differs only in that one of the two has a unit. Else -1. */
int32_t lace_column_find(lace_column_index *index, lace_span name);
void lace_column_index_free(lace_column_index *index);

#endif
