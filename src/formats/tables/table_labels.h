/* What a table's labels mean, which is known only when all its rows are. */
#ifndef LACE_FORMATS_TABLES_TABLE_LABELS_H
#define LACE_FORMATS_TABLES_TABLE_LABELS_H

#include "formats/format.h"

/* Puts the source's classes in order, and renumbers `labels`, one for each row. `network` may be
 * NULL. */
lace_status lace_table_settle_classes(lace_source *source, int32_t *labels, const json_t *network);
/* Sets `restates[i]` if variable i is a code for the label, or a copy of a target. */
lace_status lace_table_find_restatements(const lace_source *source, int32_t variables,
                                         bool *restates);

#endif
