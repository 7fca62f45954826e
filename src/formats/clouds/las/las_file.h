/* An open LAS or LAZ file, in memory or on disk: its header, what its variable-length records say,
 * and its points in batches. The caller names the file in messages. */
#ifndef LACE_FORMATS_CLOUDS_LAS_LAS_FILE_H
#define LACE_FORMATS_CLOUDS_LAS_LAS_FILE_H

#include "base/file.h"
#include "formats/clouds/las/laz.h"

/* A variable-length record, before the points or, if extended, after them. */
typedef struct lace_las_record {
    char owner[LACE_VLR_OWNER_BYTES + 1];
    int32_t id;
    bool extended;
    int64_t start, body, end; /* places in the file */
} lace_las_record;

typedef struct lace_las_file {
    const char *path;
    lace_span contents; /* `begin` is NULL if the file is read from disk */
    lace_reader *stream;
    int64_t at; /* in `stream` */
    lace_las_layout layout;
    lace_buffer header; /* all that comes before the points */
    lace_las_record *records;
    int64_t record_count, record_capacity;
    int64_t trailer_start; /* of the extended records, or INT64_MAX */
    lace_laz *laz;
    char *batch;
} lace_las_file;

/* Start from {path, contents}, and close it whatever happens. */
lace_status lace_las_open(lace_las_file *file);
void lace_las_close(lace_las_file *file);

/* The last record of this kind, or NULL. */
const lace_las_record *lace_las_find(const lace_las_file *file, const char *owner, int32_t id);
/* Reads what follows a record's head into an empty buffer. `record` may be NULL. */
lace_status lace_las_read_record(lace_las_file *file, const lace_las_record *record,
                                 lace_buffer *body);
/* Copies the bytes from `start` to `end`, or to the file's end if that comes first. */
lace_status lace_las_copy(lace_las_file *file, int64_t start, int64_t end, lace_writer *writer);

/* Takes a batch of point records, as LAS holds them. It may set `stop`. */
typedef lace_status lace_las_task(void *context, const char *records, int64_t count, bool *stop);
/* Fails unless the file holds just as many points as its header says. */
lace_status lace_las_pass(lace_las_file *file, lace_las_task *task, void *context);

#endif
