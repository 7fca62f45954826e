/* Tables of events, with a row for each. A format (csv.c, table_npy.c) finds the cells; table.c
 * and table_columns.c decide what the columns mean and keep those that are needed. */
#ifndef LACE_FORMATS_TABLES_TABLE_H
#define LACE_FORMATS_TABLES_TABLE_H

#include "formats/format.h"

enum { LACE_NO_COLUMN = -1 };

typedef struct lace_table_columns {
    int32_t count;
    lace_names names; /* by column, all different; empty without a header */
    int32_t *values;  /* the columns of the variables, then of the targets */
    int32_t variables, targets;
    int32_t label, weight; /* or LACE_NO_COLUMN */
} lace_table_columns;

/* `header` has `count` names, or is NULL. Free `columns` whatever the result. */
lace_status lace_table_choose_columns(const lace_span *header, int32_t count,
                                      const lace_open_options *options,
                                      lace_table_columns *columns);
void lace_table_columns_free(lace_table_columns *columns);

/* One row, as its format holds it. */
typedef struct lace_table_row {
    lace_status (*number)(void *context, int32_t column, double *value);
    /* Gives a label that is not a number, if it is one. NULL if the format has only numbers. */
    bool (*word)(void *context, int32_t column, lace_span *word);
    void *context;
} lace_table_row;

/* A format's `open` begins, adds each row and ends. Its caller names the file and the row. */
lace_status lace_table_begin(lace_source *source, const lace_span *header, int32_t count,
                             const lace_open_options *options);
lace_status lace_table_add(lace_source *source, const lace_table_row *row);
lace_status lace_table_end(lace_source *source);

/* Enters a table's "variables" and "targets" in the "input" section of a network about to be
 * trained on it, so that the model finds its columns by name. Other sources add nothing. */
lace_status lace_table_name_columns(const lace_source *source, json_t *input);

#endif
