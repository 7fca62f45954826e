/* The implicit GEMM behind both the forward pass (fprop) and the input gradient (dgrad):
 * y = activation(bias + residual + sum over taps of (the row of x that the tap reads) W). */
#ifndef LACE_BACKEND_CUDA_CONV_GEMM_GEMM_CUH
#define LACE_BACKEND_CUDA_CONV_GEMM_GEMM_CUH

#include "backend/cuda/conv/conv_filter.cuh"
#include "backend/cuda/conv/conv_layouts.cuh"
#include "backend/cuda/conv/neighbour_table.cuh"

extern "C" {
#include "backend/quantized.h"
}

namespace lace_cuda {

/* What becomes of the sums in eight bits. */
struct int8_output {
    lace_int8_epilogue epilogue;
    lace_typed_matrix y;
    lace_dtype dtype;

    __device__ void put(float sum, int64_t row, int32_t column) const {
        const int64_t element = row * y.channels + column;
        const int8_t residual = epilogue.residual ? epilogue.residual[element] : 0;
        lace_typed_put(&y, dtype, element,
                       lace_int8_finish(&epilogue, sum, epilogue.multiplier[column],
                                        epilogue.bias[column], residual));
    }
};

struct gemm_task {
    neighbour_table from;
    mask_sort order; /* if it has rows, it stands in for the table */
    bool mirrored;   /* tap t takes the weights of tap `taps - 1 - t` */
    padded_rows x;
    packed_weights weights;
    const float *bias;    /* padded as the weights are, or NULL */
    const void *residual; /* NULL, or shaped like y. It may be y */
    lace_activation activation;
    lace_matrix y;
    int8_output quantized; /* with weights of eight bits, in place of the three before y */
};

lace_status run_gemm(lace_device *device, const gemm_task &task, lace_moments *moments = nullptr);

/* Adds the residual to a vector of sums, activates it, and stores as much as the row has room for.
 */
template <typename T>
__device__ void finish_vector(const gemm_task &task, vector_of<T> values, int32_t row,
                              int32_t column) {
    const int32_t channels = task.y.channels;
    if (task.residual) values += load_ragged<T>(task.residual, row, channels, column);
    activate(task.activation, values.values);
    T *to = static_cast<T *>(task.y.data) + int64_t{row} * channels + column;
    if (channels % values.width == 0) return values.store(to, 0);
#pragma unroll
    for (int v = 0; v < values.width; v++)
        if (v < channels - column) to[v] = static_cast<T>(values[v]);
}

/* The rest is what run_gemm tells its kernels. */

constexpr int CONSUMER_WARPS = 8;
constexpr int PRODUCER_WARPS = 4;
constexpr int GEMM_THREADS = (CONSUMER_WARPS + PRODUCER_WARPS) * WARP;
constexpr int MOST_STAGES = 8;
constexpr uint32_t PIPELINE_BARRIER_BYTES = 2 * MOST_STAGES * sizeof(uint64_t);

constexpr int RECIPROCAL_BITS = 16;

/* One tap's entries for a warp's rows. A vector more keeps different taps in different banks. */
constexpr uint32_t entry_slot_bytes(int rows) { return rows * sizeof(int32_t) + VECTOR_BYTES; }

constexpr uint32_t producer_bytes(int rows, int groups) {
    return MOST_BUNDLES + 2 * groups * entry_slot_bytes(rows);
}

struct gemm_plan {
    const tile_work *schedule; /* NULL: the tiles in order, each with all taps as one bundle */
    int32_t bundle_taps;
    int32_t column_tiles, jobs;
    int32_t stages;
    int32_t stored_rows; /* tiles from this row on compute their entries */
    /* The steps that producers work on at once, and the taps and further vectors that those span.
     */
    int32_t turns, turn_taps, turn_vectors;
    int32_t reciprocal; /* of the vectors in a row, exact for positions within a turn */
    int32_t groups, group_vectors;
    int32_t bulk_vectors; /* of weights, in one TMA copy; 0 where plain copies bring them */
    bool cached;          /* many rows read the same row */
    float2 *moments;      /* NULL, or as in lace_moments, for each block and each warp's rows */
};

/* One shape of tile, compiled. */
struct gemm_kernel {
    void (*function)(gemm_task, gemm_plan);
    int columns;
    int blocks;  /* that share an SM */
    int sharers; /* the producer warps that fill a stage together */
    int warp_rows;
    int step_cycles;    /* roughly what an SM spends on one line of every row */
    size_t stage_bytes; /* shared memory for each stage */
};

struct gemm_kernels {
    const gemm_kernel *first;
    int count;
};

gemm_kernels mma_gemm_kernels(const lace_device *device);
/* On Hopper. */
gemm_kernels wgmma_gemm_kernels(const lace_device *device);
gemm_kernels mma_int8_kernels();
gemm_kernels wgmma_int8_kernels();

} // namespace lace_cuda

#endif
