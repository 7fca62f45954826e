/* Reading and writing matrices of any storage type as float32. */
#ifndef LACE_BACKEND_CUDA_PRIMITIVES_VALUES_CUH
#define LACE_BACKEND_CUDA_PRIMITIVES_VALUES_CUH

#include "backend/cuda/runtime/queue.cuh"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <type_traits>

namespace lace_cuda {

constexpr int ACCESS_BYTES = 16; /* the widest load or store */

/* N neighbouring values of a matrix of T, moved by one access. Indices count packs. */
template <typename T, int N>
struct pack {
    static constexpr int width = N;
    struct alignas(sizeof(T) * N) stored {
        T values[N];
    };

    /* The same as integers, in which halves stay two to a register while a load is in flight. */
    using bits = std::conditional_t<sizeof(stored) == 2, uint16_t,
                                    std::conditional_t<sizeof(stored) == 4, uint32_t, uint4>>;

    float values[N];

    __device__ float &operator[](int i) { return values[i]; }
    __device__ float operator[](int i) const { return values[i]; }

    __device__ static pack filled(float value) {
        pack result;
        for (int i = 0; i < N; i++) result[i] = value;
        return result;
    }

    __device__ static pack load(const void *matrix, int64_t index) {
        const stored raw = static_cast<const stored *>(matrix)[index];
        pack result;
        for (int i = 0; i < N; i++) result[i] = static_cast<float>(raw.values[i]);
        return result;
    }

    __device__ static pack of_bits(const bits &loaded) {
        static_assert(sizeof(bits) == sizeof(stored));
        stored raw;
        memcpy(&raw, &loaded, sizeof raw);
        return load(&raw, 0);
    }

    __device__ void store(void *matrix, int64_t index) const {
        stored raw;
        for (int i = 0; i < N; i++) raw.values[i] = static_cast<T>(values[i]);
        static_cast<stored *>(matrix)[index] = raw;
    }

    __device__ pack &operator+=(const pack &other) {
        for (int i = 0; i < N; i++) values[i] += other[i];
        return *this;
    }

    __device__ pack &operator*=(float factor) {
        for (int i = 0; i < N; i++) values[i] *= factor;
        return *this;
    }

    /* Stores a gradient, or adds it to the one that is there. */
    __device__ void deliver(void *matrix, int64_t index, bool accumulate) {
        if (accumulate) *this += load(matrix, index);
        store(matrix, index);
    }
};

/* One value, for kernels that gain too little from being compiled for each type. */
__device__ __forceinline__ float load_value(lace_dtype dtype, const void *matrix, int64_t index) {
    if (dtype == LACE_F32) return pack<float, 1>::load(matrix, index)[0];
    if (dtype == LACE_F16) return pack<__half, 1>::load(matrix, index)[0];
    return pack<__nv_bfloat16, 1>::load(matrix, index)[0];
}

__device__ __forceinline__ void store_value(lace_dtype dtype, void *matrix, int64_t index,
                                            float value) {
    if (dtype == LACE_F32) return pack<float, 1>{value}.store(matrix, index);
    if (dtype == LACE_F16) return pack<__half, 1>{value}.store(matrix, index);
    pack<__nv_bfloat16, 1>{value}.store(matrix, index);
}

__device__ __forceinline__ void deliver_value(lace_dtype dtype, void *matrix, int64_t index,
                                              float value, bool accumulate) {
    if (accumulate) value += load_value(dtype, matrix, index);
    store_value(dtype, matrix, index, value);
}

/* Calls a generic lambda with a value of the storage type. */
template <typename Call>
lace_status with_dtype(lace_dtype dtype, Call call) {
    if (dtype == LACE_F32) return call(float{});
    if (dtype == LACE_F16) return call(__half{});
    return call(__nv_bfloat16{});
}

/* Calls a generic lambda with the widest pack whose width divides `run`. */
template <typename Call>
lace_status with_pack(lace_dtype dtype, int64_t run, Call call) {
    return with_dtype(dtype, [&](auto value) {
        using T = decltype(value);
        constexpr int WIDEST = ACCESS_BYTES / sizeof(T);
        return run % WIDEST == 0 ? call(pack<T, WIDEST>{}) : call(pack<T, 1>{});
    });
}

/* Kept out of line, so that the rare activations do not swell every unrolled loop. */
inline __device__ __noinline__ float activate_curved(lace_activation activation, float x) {
    return lace_activate(activation, x);
}

/* Applies an activation that fuses. */
template <int N>
__device__ __forceinline__ void activate(lace_activation activation, float (&values)[N]) {
    if (activation <= LACE_VERY_LEAKY_RELU) {
        const float leak = lace_activation_leak(activation);
        for (float &value : values) value = value > 0.0F ? value : leak * value;
    } else {
#pragma unroll
        for (int i = 0; i < N; i++) values[i] = activate_curved(activation, values[i]);
    }
}

/* Takes gradients back through an activation that fuses, whose input was x and output y. */
template <typename Pack>
__device__ __forceinline__ void apply_slope(lace_activation activation, const Pack &x,
                                            const Pack &y, Pack &gradient) {
    if (activation <= LACE_VERY_LEAKY_RELU) {
        const float leak = lace_activation_leak(activation);
        for (int i = 0; i < Pack::width; i++) gradient[i] *= y[i] > 0.0F ? 1.0F : leak;
    } else {
#pragma unroll
        for (int i = 0; i < Pack::width; i++)
            gradient[i] *= lace_activation_slope(activation, x[i], y[i]);
    }
}

} // namespace lace_cuda

#endif
