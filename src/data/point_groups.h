/* The voxeliser of detectors, which keeps each voxel's first points instead of their mean. */
#ifndef LACE_DATA_POINT_GROUPS_H
#define LACE_DATA_POINT_GROUPS_H

#include "lacenet/data.h"

/* Checks a caller's struct, and fills its arrays and its count. */
lace_status lace_point_groups_fill(lace_point_groups *groups);

#endif
