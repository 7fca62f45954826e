/* The units that convolutions count in, and their padded rows. */
#ifndef LACE_BACKEND_CUDA_CONV_CONV_SIZES_CUH
#define LACE_BACKEND_CUDA_CONV_CONV_SIZES_CUH

#include "backend/cuda/primitives/values.cuh"
#include "backend/cuda/primitives/warp.cuh"

namespace lace_cuda {

/* Rows are copied in pieces, and lie in shared memory in lines of eight pieces. */
constexpr int PIECE_BYTES = ACCESS_BYTES;
constexpr int LINE_PIECES = 8;
constexpr int LINE_BYTES = LINE_PIECES * PIECE_BYTES;

/* The neighbouring lanes that hold one row of a matrix instruction's sums. */
constexpr int QUAD = 4;

template <typename T>
constexpr int PIECE_VALUES = PIECE_BYTES / sizeof(T);

template <typename T>
using piece_of = pack<T, PIECE_VALUES<T>>;

__host__ __device__ constexpr int32_t divide_up(int32_t value, int32_t step) {
    return static_cast<int32_t>((static_cast<uint32_t>(value) + step - 1) / step);
}

inline int32_t piece_values(const lace_device *device) {
    return PIECE_BYTES / static_cast<int32_t>(lace_dtype_bytes(device->dtype));
}

/* The pieces of a row once it is padded: at least one. */
inline int32_t row_pieces(const lace_device *device, int32_t channels) {
    return LACE_MAX(divide_up(channels, piece_values(device)), 1);
}

/* A matrix whose rows are whole pieces, with zeros after the last channel. */
struct padded_rows {
    char *data;
    int32_t pitch; /* bytes */
};

/* The piece that starts at `column` of a row of any length, with zeros beyond its end. */
template <typename T>
__device__ __forceinline__ piece_of<T> load_ragged(const void *matrix, int64_t row,
                                                   int32_t channels, int32_t column) {
    const T *from = static_cast<const T *>(matrix) + row * channels + column;
    piece_of<T> piece;
#pragma unroll
    for (int i = 0; i < piece.width; i++)
        piece[i] = i < channels - column ? static_cast<float>(from[i]) : 0.0F;
    return piece;
}

} // namespace lace_cuda

#endif
