/* What pools over windows and over samples share. `choice` holds the row of x that won, or -1. */
#ifndef LACE_BACKEND_CUDA_OPS_POOL_CUH
#define LACE_BACKEND_CUDA_OPS_POOL_CUH

#include "backend/cuda/primitives/values.cuh"

namespace lace_cuda {

constexpr int32_t NO_ROW = -1;

inline int32_t background_of(const lace_matrix &x, const lace_sites *sites) {
    return x.rows > sites->count ? static_cast<int32_t>(sites->count) : NO_ROW;
}

/* NaN wins a maximum, and the first of equals stays. */
__device__ __forceinline__ bool beats(float value, float best) {
    return !(value <= best) && !isnan(best);
}

/* The choices of one pack. */
template <int N>
struct alignas(N == 1 ? sizeof(int32_t) : ACCESS_BYTES) choices {
    int32_t rows[N];
};

/* The sum or the maximum of the rows that it has taken. */
template <typename Pack>
struct reducer {
    Pack result = {};
    choices<Pack::width> chosen;
    int32_t count = 0;

    __device__ reducer() {
        for (int32_t &row : chosen.rows) row = NO_ROW;
    }

    __device__ __forceinline__ void take(lace_reduction reduction, const Pack &values,
                                         int32_t row) {
        if (reduction == LACE_REDUCE_MAX) {
            for (int k = 0; k < Pack::width; k++) {
                const bool wins = count == 0 || beats(values[k], result[k]);
                result[k] = wins ? values[k] : result[k];
                chosen.rows[k] = wins ? row : chosen.rows[k];
            }
        } else {
            result += values;
        }
        count++;
    }
};

/* For a pooling with no map. */
lace_status pool_samples(lace_device *device, const lace_pooling &pooling);

} // namespace lace_cuda

#endif
