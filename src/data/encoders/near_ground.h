/* Surveys leave much of their ground in class 1, with the cars and fences. A class that is to be
 * those must not be taught, or scored on, the points that lie in the ground. */
#ifndef LACE_DATA_ENCODERS_NEAR_GROUND_H
#define LACE_DATA_ENCODERS_NEAR_GROUND_H

#include "data/encoders/cloud_settings.h"

/* Sets to -1 the labels of those of the shape's `rows` that are of ASPRS class 1 and at most
 * "ground_tolerance" above the class 2 around them; or of all such, if there is no class 2. */
lace_status lace_ignore_near_ground(const lace_encoder *encoder, const lace_shape *shape,
                                    const int64_t *rows, int64_t count, lace_pool *pool,
                                    int32_t *labels);

#endif
