/* Reads a cloud file in chunks, as often as needed. LAS, LAZ and scans are never held whole;
 * other formats are. Messages name the file. */
#ifndef LACE_FORMATS_CLOUDS_CLOUD_READER_H
#define LACE_FORMATS_CLOUDS_CLOUD_READER_H

#include "base/file.h"
#include "formats/clouds/las.h"
#include "formats/format.h"

typedef struct lace_cloud_reader lace_cloud_reader;

/* `format` may be NULL, to recognise it. `path` must outlive the reader. */
lace_status lace_cloud_reader_open(const char *path, const char *format,
                                   lace_cloud_reader **reader);
/* `path`, and what `options` point to, must outlive the reader. */
lace_status lace_cloud_reader_open_with(const char *path, const lace_open_options *options,
                                        lace_cloud_reader **reader);
void lace_cloud_reader_close(lace_cloud_reader *reader);

typedef struct lace_cloud_chunk {
    lace_shape shape;    /* never empty */
    const char *records; /* of a LAS or LAZ file; else NULL */
} lace_cloud_chunk;

typedef lace_status lace_chunk_task(void *context, const lace_cloud_chunk *chunk);

/* Gives every chunk to `task`, in the file's order. */
lace_status lace_cloud_reader_pass(lace_cloud_reader *reader, lace_chunk_task *task, void *context);

/* NULL unless the file is LAS or LAZ. */
const lace_las_layout *lace_cloud_reader_las(const lace_cloud_reader *reader);
/* For those: the bytes of an uncompressed file before its points and, after a pass, the rest. */
lace_span lace_cloud_reader_las_header(const lace_cloud_reader *reader);
lace_status lace_cloud_reader_copy_las_trailer(lace_cloud_reader *reader, lace_writer *writer);

#endif
