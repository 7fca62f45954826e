/* The encoder of point clouds. It gives points, which the device voxelises. */
#ifndef LACE_DATA_ENCODERS_CLOUD_ENCODER_H
#define LACE_DATA_ENCODERS_CLOUD_ENCODER_H

#include "data/encoders/encoder.h"
#include "data/encoders/label_map.h"

extern const lace_encoder_type lace_cloud_encoder;

const lace_label_map *lace_cloud_label_map(const lace_encoder *encoder);

/* How far along x or y, in the file's units, a point's result can depend on other points, if the
 * network looks `reach` sites away. Infinite if the encoder looks at the whole cloud. */
double lace_cloud_margin(const lace_encoder *encoder, int64_t reach);

#endif
