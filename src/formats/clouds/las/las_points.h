/* The points of a LAS or LAZ file as a shape. */
#ifndef LACE_FORMATS_CLOUDS_LAS_LAS_POINTS_H
#define LACE_FORMATS_CLOUDS_LAS_LAS_POINTS_H

#include "formats/clouds/las/extra_bytes.h"
#include "formats/clouds/point_columns.h"

/* What holds for all of a file's points, so that each batch is read alike. */
typedef struct lace_las_meaning {
    const lace_las_layout *layout;
    lace_shape_builder builder; /* with the roles declared, and no points */
    lace_extra_field label;     /* of no bytes if the labels are the classification */
} lace_las_meaning;

/* Appends the name of the file's coordinate system, if it has one. */
lace_status lace_las_name_system(lace_las_file *file, lace_buffer *name);
/* Reads the coordinate system and, unless the network has no use for them, as many colours as it
 * takes to tell their range. */
lace_status lace_las_interpret(lace_las_file *file, const lace_open_options *options,
                               lace_las_meaning *meaning);
lace_status lace_las_decode(const lace_las_meaning *meaning, const char *records, int64_t count,
                            lace_pool *pool, lace_raw *raw);

#endif
