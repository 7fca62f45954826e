/* The sites of a batch, without a network. */
#ifndef LACE_GEOMETRY_VOXELS_H
#define LACE_GEOMETRY_VOXELS_H

#include "lacenet/data.h"

/* On the CPU, for a batch with points or coords whose sizes agree. */
lace_status lace_voxels_find(const lace_batch *batch, int32_t threads, lace_voxels *voxels);

#endif
