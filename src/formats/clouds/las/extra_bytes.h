/* The fields that follow a LAS point's own, and the record that describes them. */
#ifndef LACE_FORMATS_CLOUDS_LAS_EXTRA_BYTES_H
#define LACE_FORMATS_CLOUDS_LAS_EXTRA_BYTES_H

#include "formats/clouds/las/las_file.h"
#include "formats/containers/scalar.h"

enum { LACE_VLR_EXTRA_BYTES = 4 }; /* of the owner "LASF_Spec" */

/* Start from {0}. */
typedef struct lace_extra_field {
    int32_t number;        /* from 1 */
    int32_t at, bytes;     /* in a point's record */
    lace_span name;        /* empty unless it is a single number */
    lace_scalar_type type; /* of that number */
    double scale, offset, no_data;
} lace_extra_field;

/* Reads a file's descriptions of its fields into an empty buffer. */
lace_status lace_extra_fields_read(lace_las_file *file, lace_buffer *descriptions);
/* Steps to the next field. False after the last that a point's record has room for. */
bool lace_extra_field_next(const lace_las_layout *layout, lace_span descriptions,
                           lace_extra_field *field);

/* Gives the place of a float32 field for the confidence. Unless the points have one, it is added
 * to the descriptions and the layout. */
lace_status lace_extra_confidence(lace_las_layout *layout, lace_buffer *descriptions, int32_t *at);

#endif
