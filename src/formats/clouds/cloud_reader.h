/* Reads a cloud file in chunks, as often as needed. LAS, LAZ and plain scans are never held whole;
 * other formats are. Messages name the file. */
#ifndef LACE_FORMATS_CLOUDS_CLOUD_READER_H
#define LACE_FORMATS_CLOUDS_CLOUD_READER_H

#include "formats/clouds/las/las_file.h"
#include "formats/format.h"

typedef struct lace_cloud_reader lace_cloud_reader;

/* `path`, and what `options` point to, must outlive the reader. */
lace_status lace_cloud_reader_open(const char *path, const lace_open_options *options,
                                   lace_cloud_reader **reader);
void lace_cloud_reader_close(lace_cloud_reader *reader);

typedef struct lace_cloud_chunk {
    lace_shape shape;    /* never empty; the label file beside a scan is not read */
    const char *records; /* of a LAS or LAZ file; else NULL */
} lace_cloud_chunk;

typedef lace_status lace_chunk_task(void *context, const lace_cloud_chunk *chunk);

/* Gives every chunk to `task`, in the file's order. */
lace_status lace_cloud_reader_pass(lace_cloud_reader *reader, lace_chunk_task *task, void *context);

/* How many samples a column tells apart, each with its `file_rows`; 0 for an ordinary cloud. */
int32_t lace_cloud_reader_sample_count(const lace_cloud_reader *reader);
lace_shape lace_cloud_reader_sample(const lace_cloud_reader *reader, int32_t sample);

const char *lace_cloud_reader_path(const lace_cloud_reader *reader);
/* NULL unless the file is LAS or LAZ. */
lace_las_file *lace_cloud_reader_las(lace_cloud_reader *reader);

#endif
