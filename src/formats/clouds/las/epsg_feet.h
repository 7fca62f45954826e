/* Which coordinate systems are in feet, for files that give only a system's EPSG code. */
#ifndef LACE_FORMATS_CLOUDS_LAS_EPSG_FEET_H
#define LACE_FORMATS_CLOUDS_LAS_EPSG_FEET_H

/* The metres in the foot of a projected or vertical system; 0 if it is not in feet. */
double lace_epsg_foot(int code);

#endif
