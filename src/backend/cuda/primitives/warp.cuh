/* What the lanes of a warp work out together. */
#ifndef LACE_BACKEND_CUDA_PRIMITIVES_WARP_CUH
#define LACE_BACKEND_CUDA_PRIMITIVES_WARP_CUH

#include "backend/cuda/runtime/queue.cuh"

namespace lace_cuda {

__device__ __forceinline__ int lane_index() { return threadIdx.x % WARP; }

/* Through a shuffle, which tells the compiler that all lanes agree. */
__device__ __forceinline__ int warp_index() {
    return __shfl_sync(ALL_LANES, static_cast<int>(threadIdx.x / WARP), 0);
}

template <typename T>
__device__ __forceinline__ T warp_sum(T value) {
#pragma unroll
    for (int step = WARP / 2; step > 0; step /= 2) value += __shfl_xor_sync(ALL_LANES, value, step);
    return value;
}

/* The sum of `value` over this lane and those before it. */
template <typename T>
__device__ __forceinline__ T warp_running_sum(T value) {
#pragma unroll
    for (int step = 1; step < WARP; step *= 2) {
        const T earlier = __shfl_up_sync(ALL_LANES, value, step);
        if (lane_index() >= step) value += earlier;
    }
    return value;
}

/* How many of `lanes` come before this one. */
__device__ __forceinline__ int lanes_before(uint32_t lanes) {
    return __popc(lanes & ((1U << lane_index()) - 1));
}

} // namespace lace_cuda

#endif
