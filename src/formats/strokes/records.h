/* Files of many drawings, a record each. Opening indexes the records, and each is read from the
 * disk when asked for; only a compressed file, which cannot be read so, stays in memory. */
#ifndef LACE_FORMATS_STROKES_RECORDS_H
#define LACE_FORMATS_STROKES_RECORDS_H

#include "formats/format.h"

typedef struct lace_records lace_records;

typedef struct lace_record_syntax {
    const char *unit; /* what a message counts: "line" or "record" */
    /* Calls lace_records_add for each record. */
    lace_status (*index)(lace_span contents, lace_records *records);
    lace_status (*decode)(lace_span record, lace_pool *scratch, lace_strokes *strokes);
    bool textual;
} lace_record_syntax;

lace_status lace_records_open(const char *path, const lace_record_syntax *syntax,
                              const lace_open_options *options, lace_source *source);
/* `record` is a part of the contents. An empty `label` is none. */
lace_status lace_records_add(lace_records *records, lace_span record, int64_t number,
                             lace_span label);

#endif
