/* The gathered product behind both the forward pass and the input gradient:
 * y = activation(bias + residual + sum over taps of (the row of x that the tap reads) W). */
#ifndef LACE_BACKEND_CUDA_CONV_CONV_PRODUCT_CUH
#define LACE_BACKEND_CUDA_CONV_CONV_PRODUCT_CUH

#include "backend/cuda/conv/conv_filter.cuh"
#include "backend/cuda/conv/conv_layouts.cuh"
#include "backend/cuda/conv/conv_links.cuh"

namespace lace_cuda {

struct product {
    links from;
    row_order order; /* if it has rows, `from` holds its table */
    bool mirrored;   /* tap t takes the weights of tap `taps - 1 - t` */
    padded_rows x;
    packed_weights weights;
    const float *bias;    /* padded as the weights are, or NULL */
    const void *residual; /* NULL, or shaped like y. It may be y */
    lace_activation activation;
    lace_matrix y;
};

lace_status run_product(lace_device *device, const product &task);

/* Adds the residual to a piece of sums, activates it, and stores as much as the row has room for.
 */
template <typename T>
__device__ void finish_piece(const product &task, piece_of<T> values, int32_t row, int32_t column) {
    const int32_t channels = task.y.channels;
    if (task.residual) values += load_ragged<T>(task.residual, row, channels, column);
    activate(task.activation, values.values);
    T *to = static_cast<T *>(task.y.data) + int64_t{row} * channels + column;
    if (channels % values.width == 0) return values.store(to, 0);
#pragma unroll
    for (int v = 0; v < values.width; v++)
        if (v < channels - column) to[v] = static_cast<T>(values[v]);
}

/* The rest is what run_product tells its kernels. */

constexpr int MULTIPLYING_WARPS = 8;
constexpr int GATHERING_WARPS = 4;
constexpr int PRODUCT_THREADS = (MULTIPLYING_WARPS + GATHERING_WARPS) * WARP;
constexpr int MOST_STAGES = 8;

struct product_plan {
    const tile_work *schedule; /* NULL: the tiles in order, each with all taps as one bundle */
    int32_t bundle_taps;
    int32_t column_tiles, jobs;
    int32_t stages;
    bool bulk_weights; /* the copy engine fetches them, which only Hopper has */
    bool cached;       /* many rows read the same row */
};

/* One shape of tile, compiled. */
struct product_kernel {
    void (*function)(product, product_plan);
    int rows, columns;
    int blocks;         /* that share a multiprocessor */
    int step_cycles;    /* roughly what a multiprocessor spends on one line of every row */
    size_t stage_bytes; /* shared memory for each stage */
    size_t other_bytes; /* and besides */
};

struct product_kernels {
    const product_kernel *first;
    int count;
};

product_kernels mma_product_kernels(const lace_device *device);
/* On Hopper. */
product_kernels wgmma_product_kernels(const lace_device *device);

} // namespace lace_cuda

#endif
