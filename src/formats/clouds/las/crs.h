/* The name and units of a coordinate reference system, given as well-known text or as GeoTIFF keys.
 */
#ifndef LACE_FORMATS_CLOUDS_LAS_CRS_H
#define LACE_FORMATS_CLOUDS_LAS_CRS_H

#include "base/buffer.h"
#include "formats/clouds/units.h"

/* These set what a coordinate system says, and leave the rest. `doubles` may be empty. */
void lace_units_from_wkt(lace_span wkt, lace_units *units);
lace_status lace_units_from_geotiff(lace_span keys, lace_span doubles, lace_units *units);

/* These append such as "RGF93 / Lambert-93 (EPSG:2154)" and "EPSG:2154+5720". */
void lace_name_from_wkt(lace_span wkt, lace_buffer *name);
void lace_name_from_geotiff(lace_span keys, lace_buffer *name);

#endif
