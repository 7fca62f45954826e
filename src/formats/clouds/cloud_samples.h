/* A cloud that holds many samples, such as a detector's events, which a column tells apart. */
#ifndef LACE_FORMATS_CLOUDS_CLOUD_SAMPLES_H
#define LACE_FORMATS_CLOUDS_CLOUD_SAMPLES_H

#include "data/raw.h"

/* Sets the shape's `samples`: points are of one sample if all their `width` keys are equal. */
lace_status lace_shape_number_samples(lace_shape *shape, const double *keys, int width,
                                      lace_pool *pool);

/* Copies each of the shape's samples into `pool`, and fills `parts`, of which there is one if the
 * shape has no `samples`. Their `file_rows` count from `first_row`. */
lace_status lace_shape_split(const lace_shape *whole, int64_t first_row, lace_pool *pool,
                             lace_shape *parts);

/* `count` of a cloud's points, from `first` on, without copying. */
lace_shape lace_shape_slice(const lace_shape *whole, int64_t first, int64_t count);

#endif
