/* The units of a coordinate reference system, given as well-known text or as GeoTIFF keys. */
#ifndef LACE_FORMATS_CLOUDS_LAS_CRS_H
#define LACE_FORMATS_CLOUDS_LAS_CRS_H

#include "formats/clouds/units.h"

/* These set what a coordinate system says, and leave the rest. `doubles` may be empty. */
void lace_units_from_wkt(lace_span wkt, lace_units *units);
lace_status lace_units_from_geotiff(lace_span keys, lace_span doubles, lace_units *units);

#endif
