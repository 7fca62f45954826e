/* LAZ is LAS with its points compressed. LASzip unpacks them, and is loaded only when needed. */
#ifndef LACE_FORMATS_CLOUDS_LAS_LAZ_H
#define LACE_FORMATS_CLOUDS_LAS_LAZ_H

#include "formats/clouds/las/las.h"

typedef struct lace_laz lace_laz;

/* The environment variable LACENET_LASZIP may name the library. */
lace_status lace_laz_open(const char *path, const lace_las_layout *layout, lace_laz **laz);
/* Unpacks the next `count` points into the records that a LAS file would hold. */
lace_status lace_laz_read(lace_laz *laz, int64_t count, char *records);
void lace_laz_close(lace_laz *laz);

#endif
