/* The encoder of detectors: a fixed grid, and for each voxel the mean of its first points' columns,
 * as they are. */
#ifndef LACE_DATA_ENCODERS_VOXEL_ENCODER_H
#define LACE_DATA_ENCODERS_VOXEL_ENCODER_H

#include "backend/voxel_work.h"
#include "data/encoders/encoder.h"

extern const lace_encoder_type lace_voxel_encoder;

typedef struct lace_voxel_feature {
    const char *name;
    int axis; /* 0, 1 or 2 for x, y and z; else -1, for a column of that name */
    bool has_default;
} lace_voxel_feature;

/* There is one for each of the encoder's channels. */
const lace_voxel_feature *lace_voxel_features(const lace_encoder *encoder);

/* If `input` names this encoder, adds to `wanted` the columns that readers would otherwise skip. */
lace_status lace_voxel_columns_wanted(const json_t *input, json_t *wanted);

/* The views are on the device. A column that the points lack has no `data`. */
typedef struct lace_voxel_cloud {
    lace_view xyz, columns[LACE_MOST_VOXEL_FEATURES]; /* by feature */
    int32_t samples;
    const int64_t *offsets; /* [samples + 1], on the host */
} lace_voxel_cloud;

/* Makes a batch in `memory`, which is on the device, and waits once for each sample. Unless it is
 * NULL, `row_of_point` on the host receives each point's row, or -1. */
lace_status lace_voxels_encode(const lace_encoder *encoder, lace_device *device, lace_pool *memory,
                               const lace_voxel_cloud *cloud, lace_batch *batch,
                               int32_t *row_of_point);

#endif
