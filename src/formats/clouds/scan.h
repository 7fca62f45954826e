/* LiDAR scans as KITTI and nuScenes store them: float32 x, y, z, intensity and perhaps more. */
#ifndef LACE_FORMATS_CLOUDS_SCAN_H
#define LACE_FORMATS_CLOUDS_SCAN_H

#include "formats/format.h"

typedef struct lace_scan_layout {
    const char *name;
    int32_t point_bytes;
    double full_intensity;
} lace_scan_layout;

/* NULL unless the format is one of scans. */
const lace_scan_layout *lace_scan_layout_of(const lace_format *format);

/* Reads the points in `records`, which follow `offset` bytes of the file, without labels. */
lace_status lace_scan_decode(const lace_scan_layout *layout, lace_span records, int64_t offset,
                             lace_pool *pool, lace_raw *raw);

#endif
