/* Writes every point of a cloud, in order, with a class: as .label, LAS, LAZ or coloured PLY. */
#ifndef LACE_FORMATS_CLOUDS_CLOUD_WRITER_H
#define LACE_FORMATS_CLOUDS_CLOUD_WRITER_H

#include "data/encoders/label_map.h"
#include "formats/clouds/cloud_reader.h"
#include "formats/clouds/cloud_summary.h"

enum { LACE_OWN_CLASS = -2 };

typedef struct lace_labelled_cloud {
    lace_cloud_reader *reader;
    lace_cloud_summary summary;
    int32_t class_count;
    const lace_class_mark *marks;
    /* Gives the classes of each chunk in turn. LACE_OWN_CLASS keeps the file's, as does -1 for a
     * point that the format leaves out. Any other -1 is written as id 0. */
    lace_status (*classify)(void *context, const lace_cloud_chunk *chunk,
                            lace_point_answer *answers);
    void *context;
    bool zero_is_a_class; /* then -1 is written as all ones instead, and withheld in LAS */
    bool with_confidence;
} lace_labelled_cloud;

/* Whether the name ends as a labelled cloud's does. */
bool lace_cloud_writer_suits(const char *path);
/* Finds what would stop the writing, before any work is done. Needs only the reader and marks. */
lace_status lace_cloud_writer_check(const char *path, const lace_labelled_cloud *cloud);
/* Writes whole or not at all. */
lace_status lace_cloud_write(const char *path, const lace_labelled_cloud *cloud);

#endif
