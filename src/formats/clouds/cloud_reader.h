/* Reads a cloud file in chunks, as often as needed. LAS, LAZ and plain scans are never held whole;
 * other formats are. Messages name the file. */
#ifndef LACE_FORMATS_CLOUDS_CLOUD_READER_H
#define LACE_FORMATS_CLOUDS_CLOUD_READER_H

#include "formats/clouds/las/las_file.h"
#include "formats/format.h"

/* A cloud with more points than this is trained on and scored in tiles. */
enum { LACE_LARGE_CLOUD_POINTS = 1 << 20 };

/* Whether the file begins with a sound header of LAS or LAZ. */
bool lace_las_glance(const char *path, lace_las_layout *layout);
/* As lace_sample_file_read. Where the options say that clouds are streamed, a large LAS or LAZ file
 * gives a shape with its arrays but no points. */
lace_status lace_sample_file_glance(const char *path, const lace_format *format,
                                    const lace_open_options *options, lace_pool *scratch,
                                    lace_raw *raw);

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
