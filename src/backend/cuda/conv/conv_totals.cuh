/* Adding up the parts of a convolution's gradients, in an order that sizes fix. */
#ifndef LACE_BACKEND_CUDA_CONV_CONV_TOTALS_CUH
#define LACE_BACKEND_CUDA_CONV_CONV_TOTALS_CUH

#include "backend/cuda/conv/conv_outer.cuh"
#include "backend/cuda/conv/conv_rows.cuh"

namespace lace_cuda {

struct gradient_totals {
    packed_weights shape; /* the filter's forward weights */
    weight_parts weights;
    float *weight; /* NULL if it has no parts */
    lace_filter_strides strides;
    column_parts columns;
    float *bias;          /* takes plane 0, unless NULL */
    padded_rows tap_sums; /* a row for each later plane, of the device's type */
};

lace_status add_totals(lace_device *device, const gradient_totals &totals);

} // namespace lace_cuda

#endif
