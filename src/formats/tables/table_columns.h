/* Which columns of a table are the variables, the targets, the label and the weight. */
#ifndef LACE_FORMATS_TABLES_TABLE_COLUMNS_H
#define LACE_FORMATS_TABLES_TABLE_COLUMNS_H

#include "formats/format.h"

enum { LACE_NO_COLUMN = -1 };

typedef struct lace_table_header {
    int32_t count;
    lace_span *names; /* [count], or NULL */
    lace_span *units; /* of the first columns, where they have a line of their own */
    int32_t unit_count;
} lace_table_header;

typedef struct lace_table_columns {
    int32_t count;
    lace_names names; /* by column, all different; empty without a header */
    int32_t *values;  /* the columns of the variables, then of the targets */
    int32_t variables, targets;
    int32_t label, weight; /* or LACE_NO_COLUMN */
    int32_t spare; /* the first that would be a variable if the network listed it; or none */
} lace_table_columns;

/* Free `columns` whatever the result. */
lace_status lace_table_choose_columns(const lace_table_header *header,
                                      const lace_open_options *options,
                                      lace_table_columns *columns);
void lace_table_columns_free(lace_table_columns *columns);

/* Whether a column of this name would be the label, the weight or a target. */
bool lace_table_names_role(lace_span name, const lace_open_options *options);
/* Whether a list of the network's has this name. */
bool lace_table_lists(const json_t *names, const char *name);
/* Whether a unit says that there is none, as "-" does. */
bool lace_table_unit_is_none(lace_span unit);

#endif
