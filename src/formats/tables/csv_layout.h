/* Which lines of delimited text are titles, the header, its units, comments and events. */
#ifndef LACE_FORMATS_TABLES_CSV_LAYOUT_H
#define LACE_FORMATS_TABLES_CSV_LAYOUT_H

#include "formats/tables/csv_sample.h"
#include "formats/tables/table_columns.h"

/* Start from {0}. */
typedef struct lace_csv_layout {
    lace_table_header header;
    lace_span repeated[2]; /* the header and its units, which recur where files were joined */
    lace_csv_sample sample;
    lace_pool pool; /* the caller frees it */
} lace_csv_layout;

/* Leaves the reader above the first event. */
lace_status lace_csv_layout_find(lace_csv *csv, const lace_open_options *options,
                                 lace_csv_layout *layout);
/* Reads on to the next event. The reader's `count` is 0 at the end. */
lace_status lace_csv_next_event(lace_csv *csv, const lace_csv_layout *layout);

#endif
