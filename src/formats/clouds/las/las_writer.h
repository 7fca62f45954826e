/* Writes LAS or LAZ that is valid by ASPRS's specification 1.4 R15: a copy of a LAS or LAZ file
 * with other classes, or a new file. */
#ifndef LACE_FORMATS_CLOUDS_LAS_LAS_WRITER_H
#define LACE_FORMATS_CLOUDS_LAS_LAS_WRITER_H

#include "formats/clouds/cloud_summary.h"
#include "formats/clouds/las/las_file.h"

enum { LACE_LAS_MOST_RETURNS = 15 };

/* Set the first group of members and zero the rest. Free it whatever the result. */
typedef struct lace_las_writer {
    lace_writer *file;
    const char *path, *source_path;
    lace_las_file *source; /* NULL unless the points come from LAS or LAZ */
    bool compressed, with_confidence;

    lace_las_layout layout;
    char header[LACE_LAS_HEADER_BYTES];
    lace_buffer records; /* the variable-length ones before the points */
    int64_t record_count;
    lace_span spare; /* bytes between those and the points */
    int32_t confidence_at;
    lace_laz *laz;
    double intensity_offset, intensity_factor;
    int64_t points, by_return[LACE_LAS_MOST_RETURNS + 1];
    int32_t low[3], high[3];
} lace_las_writer;

lace_status lace_las_writer_begin(lace_las_writer *writer, const lace_cloud_summary *summary);
/* Make a point's record, but for its confidence. An `id` below 0 leaves a copy's class. */
void lace_las_copy_point(lace_las_writer *writer, const char *source, int32_t id, char *record);
void lace_las_new_point(lace_las_writer *writer, const lace_shape *shape, int64_t point, int32_t id,
                        bool withheld, char *record);
lace_status lace_las_writer_add(lace_las_writer *writer, const char *records, int64_t count);
lace_status lace_las_writer_end(lace_las_writer *writer);
void lace_las_writer_free(lace_las_writer *writer);

#endif
