/* What the readers of PNG and JPEG share. */
#ifndef LACE_FORMATS_IMAGES_PICTURE_H
#define LACE_FORMATS_IMAGES_PICTURE_H

#include "base/text.h"
#include "data/raw.h"

/* Takes room for the pixels of `image`, whose other members are set, if `file` can hold so many. */
lace_status lace_picture_take(lace_span file, lace_pool *scratch, lace_image *image,
                              uint8_t **pixels);

#define LACE_EXIF_HEADER "Exif\0" /* with the zero that ends it */

/* Turns and mirrors a picture as its EXIF record says, so that it stands as viewers show it.
 * The record begins with LACE_EXIF_HEADER. */
lace_status lace_picture_orient(lace_span exif, lace_pool *scratch, lace_image *image);

#endif
