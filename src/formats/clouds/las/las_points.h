/* The points of a LAS or LAZ file as a shape. */
#ifndef LACE_FORMATS_CLOUDS_LAS_LAS_POINTS_H
#define LACE_FORMATS_CLOUDS_LAS_LAS_POINTS_H

#include "formats/clouds/las/las_file.h"
#include "formats/clouds/point_columns.h"

/* What holds for all of a file's points, so that each batch is read alike. */
typedef struct lace_las_meaning {
    const lace_las_layout *layout;
    lace_shape_builder builder; /* with the roles declared, and no points */
    /* The labels' field, where that is not the classification; else `label_type.bytes` is 0. */
    lace_scalar_type label_type;
    int32_t label_at;
    double label_scale, label_offset, no_label;
} lace_las_meaning;

/* Reads the coordinate system, and as many colours as it takes to tell their range. */
lace_status lace_las_interpret(lace_las_file *file, const lace_open_options *options,
                               lace_las_meaning *meaning);
lace_status lace_las_decode(const lace_las_meaning *meaning, const char *records, int64_t count,
                            lace_pool *pool, lace_raw *raw);

#endif
