/* The units of a cloud's coordinates. They are only noted here: the encoder converts. */
#ifndef LACE_FORMATS_CLOUDS_UNITS_H
#define LACE_FORMATS_CLOUDS_UNITS_H

#include "base/text.h"

typedef struct lace_units {
    double metres[2]; /* in a unit of x and y, and of z; 0 if unknown */
    bool degrees;     /* x and y are longitude and latitude */
} lace_units;

/* The metres in a unit such as "ft" or "metres"; 0 for any other word. */
double lace_unit_named(lace_span name);
/* Reads the text of --units: one unit, or one for x and y and one for z. */
lace_status lace_units_parse(const char *text, lace_units *units);

/* These set what a coordinate system says, and leave the rest. `doubles` may be empty. */
void lace_units_from_wkt(lace_span wkt, lace_units *units);
lace_status lace_units_from_geotiff(lace_span keys, lace_span doubles, lace_units *units);

#endif
