/* The weight gradient of a convolution. */
#ifndef LACE_BACKEND_CPU_CONV_CONV_WEIGHTS_H
#define LACE_BACKEND_CPU_CONV_CONV_WEIGHTS_H

#include "backend/cpu/conv/flow.h"

/* Sets `gradient` to that of the flow's weights. Unless it is NULL, sets `seen` [taps, channels]
 * to the sums of dy over the rows for which each tap is not ABSENT. */
lace_status lace_weight_gradient(lace_device *device, const lace_flow *flow, lace_matrix dy,
                                 float *gradient, float *seen);

#endif
