/* Tables of events, with a row for each. */
#ifndef LACE_FORMATS_TABLE_H
#define LACE_FORMATS_TABLE_H

#include "formats/format.h"

/* Enters a table's "variables" and "targets" in the "input" section of a network about to be
 * trained on it, so that the model finds its columns by name. Other sources add nothing. */
lace_status lace_table_name_columns(const lace_source *source, json_t *input);

#endif
