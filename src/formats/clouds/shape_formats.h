/* The formats of point clouds and meshes. */
#ifndef LACE_FORMATS_CLOUDS_SHAPE_FORMATS_H
#define LACE_FORMATS_CLOUDS_SHAPE_FORMATS_H

#include "formats/format.h"

extern const lace_format lace_format_kitti, lace_format_nuscenes, lace_format_las, lace_format_pcd,
    lace_format_xyz, lace_format_npy_cloud, lace_format_ply, lace_format_off, lace_format_obj,
    lace_format_stl;

#endif
