/* LAZ is LAS with its points compressed. LASzip packs and unpacks them, and is loaded only when
 * needed. */
#ifndef LACE_FORMATS_CLOUDS_LAS_LAZ_H
#define LACE_FORMATS_CLOUDS_LAS_LAZ_H

#include "base/file.h"
#include "formats/clouds/las/las.h"

typedef struct lace_laz lace_laz;

/* The environment variable LACENET_LASZIP may name the library. */
lace_status lace_laz_open(const char *path, const lace_las_layout *layout, lace_laz **laz);
/* Unpacks the next `count` points into the records that a LAS file would hold. */
lace_status lace_laz_read(lace_laz *laz, int64_t count, char *records);

/* Fails unless LASzip can be loaded. */
lace_status lace_laz_check(void);
/* Packed points wait in a scratch file, in the folder of `beside`. */
lace_status lace_laz_create(const char *beside, const lace_las_layout *layout, lace_laz **laz);
lace_status lace_laz_write(lace_laz *laz, int64_t count, const char *records);
/* Ends the packing, and appends the variable-length record that says how it was done. */
lace_status lace_laz_finish(lace_laz *laz, lace_buffer *record);
/* Then copies the packed points into a file in which they begin at `start`. */
lace_status lace_laz_copy(lace_laz *laz, int64_t start, lace_writer *file, int64_t *bytes);

void lace_laz_close(lace_laz *laz);

#endif
