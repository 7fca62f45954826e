/* LAZ is LAS with its points compressed. LASzip unpacks them, and is loaded only when needed. */
#ifndef LACE_FORMATS_CLOUDS_LAZ_H
#define LACE_FORMATS_CLOUDS_LAZ_H

#include "base/buffer.h"
#include "formats/clouds/las.h"

typedef struct lace_laz lace_laz;

/* The environment variable LACENET_LASZIP may name the library. */
lace_status lace_laz_open(const char *path, const lace_las_layout *layout, lace_laz **laz);
/* Unpacks the next `count` points into the records that a LAS file would hold. */
lace_status lace_laz_read(lace_laz *laz, int64_t count, char *records);
void lace_laz_close(lace_laz *laz);

/* Rewrites the bytes before a LAZ file's points as those of the unpacked file. Gives where its
 * extended records began, or 0 if it has none. */
int64_t lace_laz_unpack_header(const lace_las_layout *layout, lace_buffer *header);

#endif
