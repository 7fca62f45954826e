/* Sums over rows and columns, in an order that depends on the sizes alone. */
#ifndef LACE_BACKEND_CUDA_PRIMITIVES_REDUCE_CUH
#define LACE_BACKEND_CUDA_PRIMITIVES_REDUCE_CUH

#include "backend/cuda/primitives/values.cuh"

namespace lace_cuda {

/* Whether this block is the last of `blocks` to get here. It may then read, with __ldcg, what the
 * others wrote before. The counter is one of queue::arrivals, and comes back to 0. */
__device__ __forceinline__ bool arrives_last(unsigned *counter, unsigned blocks) {
    __threadfence();
    __syncthreads();
    bool last = false;
    if (threadIdx.x == 0 && threadIdx.y == 0) {
        last = atomicInc(counter, blocks - 1) == blocks - 1;
        __threadfence();
    }
    return __syncthreads_or(last);
}

/* Combines a value from each thread along x, and gives all of them the result. Blocks are one warp
 * wide, or whole warps wide and one high. */
template <typename T, typename Combine>
__device__ __forceinline__ T combine_along_x(T value, Combine combine) {
    for (int step = WARP / 2; step > 0; step /= 2)
        value = combine(value, __shfl_xor_sync(ALL_LANES, value, step));
    if (blockDim.x == WARP) return value;
    __shared__ T by_warp[WARP];
    __syncthreads();
    if (threadIdx.x % WARP == 0) by_warp[threadIdx.x / WARP] = value;
    __syncthreads();
    value = by_warp[0];
    for (unsigned warp = 1; warp < blockDim.x / WARP; warp++) value = combine(value, by_warp[warp]);
    return value;
}

template <typename T>
__device__ __forceinline__ T sum_along_x(T value) {
    return combine_along_x(value, [](T a, T b) { return a + b; });
}

template <typename T>
__device__ __forceinline__ T least_along_x(T value) {
    return combine_along_x(value, [](T a, T b) { return min(a, b); });
}

constexpr int WIDE_ROW_THREADS = 512;

/* Threads along x share a row: a warp, or a whole block if it is long. */
inline launch_shape over_rows(const lace_device *device, int64_t rows, int32_t channels) {
    constexpr int32_t LONGEST_FOR_A_WARP = 1024;
    constexpr int64_t BLOCKS_PER_PROCESSOR = 8;
    const dim3 threads =
        channels > LONGEST_FOR_A_WARP ? dim3(WIDE_ROW_THREADS) : dim3(WARP, BLOCK / WARP);
    const int64_t most = BLOCKS_PER_PROCESSOR * queue_of(device).processors;
    return {static_cast<unsigned>(LACE_MIN(lace_divide_up(rows, threads.y), most)), threads};
}

template <typename Body>
__device__ __forceinline__ void for_own_rows(int64_t rows, Body body) {
    const int64_t step = int64_t{gridDim.x} * blockDim.y;
    for (int64_t row = blockIdx.x * blockDim.y + threadIdx.y; row < rows; row += step) body(row);
}

/* softmax(x) = exp(x - largest) / sum */
struct softmax_terms {
    float largest, sum;
};

/* Of the row that starts at element `start`, by the threads along x. */
__device__ __forceinline__ softmax_terms softmax_of(lace_dtype dtype, const lace_matrix &x,
                                                    int64_t start) {
    float largest = -INFINITY;
    for (int64_t c = threadIdx.x; c < x.channels; c += blockDim.x)
        largest = fmaxf(largest, load_value(dtype, x.data, start + c));
    largest = combine_along_x(largest, [](float a, float b) { return fmaxf(a, b); });
    float sum = 0.0F;
    for (int64_t c = threadIdx.x; c < x.channels; c += blockDim.x)
        sum += expf(load_value(dtype, x.data, start + c) - largest);
    return {largest, sum_along_x(sum)};
}

constexpr int STRIP_CHANNELS = 128; /* at most */

/* Cuts rows of packs into strips of equal width. A block has one strip, and several rows at once.
 */
struct strips {
    int32_t channels, packs; /* in a row */
    int32_t count;
    int32_t lanes; /* packs in a strip */
};

inline strips cut_into_strips(int32_t channels, int width) {
    const int32_t packs = channels / width;
    /* Narrow strips finish sooner, but those that split cache lines are read at half the speed. */
    const int widest = channels % (STRIP_CHANNELS / 2) ? STRIP_CHANNELS : STRIP_CHANNELS / 2;
    const auto count = static_cast<int32_t>(lace_divide_up(channels, widest));
    return {channels, packs, count, count ? static_cast<int32_t>(lace_divide_up(packs, count)) : 1};
}

/* How many blocks should share `rows` of each of `jobs` strips. */
inline unsigned blocks_per_strip(int64_t rows, int64_t rows_at_once, int64_t jobs, int64_t most) {
    constexpr int64_t ROWS_PER_THREAD = 4;
    const int64_t useful = lace_divide_up(rows, ROWS_PER_THREAD * rows_at_once);
    const int64_t allowed = most / LACE_MAX(jobs, 1);
    return static_cast<unsigned>(LACE_MAX(LACE_MIN(useful, allowed), 1));
}

constexpr int SUM_THREADS = 512;
constexpr int SUM_BLOCKS_PER_PROCESSOR = 2;

/* Sums `count` rows of K tables, each `width` wide. Thread c below `width` gets column c's. */
template <int K, typename Read>
__device__ __forceinline__ void sum_tables(int width, int count, Read read, double (&sums)[K]) {
    __shared__ double by_part[K][SUM_THREADS];
    const int thread = static_cast<int>(threadIdx.x);
    const int parts = min(SUM_THREADS / width, WARP);
    for (double &sum : sums) sum = 0.0;
    if (thread < parts * width) {
#pragma unroll 8
        for (int row = thread / width; row < count; row += parts)
            for (int k = 0; k < K; k++) sums[k] += read(k, row * width + thread % width);
        for (int k = 0; k < K; k++) by_part[k][thread] = sums[k];
    }
    __syncthreads();
    if (thread >= width) return;
    for (int part = 1; part < parts; part++)
        for (int k = 0; k < K; k++) sums[k] += by_part[k][part * width + thread];
}

template <typename Pack, int K, typename Start, typename Finish>
__global__ void __launch_bounds__(SUM_THREADS, SUM_BLOCKS_PER_PROCESSOR)
    column_sums_kernel(int64_t rows, strips cut, float *partials, unsigned *arrivals, Start start,
                       Finish finish) {
    await_previous_kernel();
    const int thread = static_cast<int>(threadIdx.x);
    const int rows_at_once = SUM_THREADS / cut.lanes;
    const int width = cut.lanes * Pack::width;
    const int64_t column = int64_t{blockIdx.x} * cut.lanes + thread % cut.lanes;
    Pack own[K] = {};
    if (thread < rows_at_once * cut.lanes && column < cut.packs) {
        const auto add_row = start(static_cast<int32_t>(column));
        const int step = static_cast<int>(gridDim.y) * rows_at_once;
#pragma unroll 2
        for (int64_t row = blockIdx.y * rows_at_once + thread / cut.lanes; row < rows; row += step)
            add_row(row, row * cut.packs + column, own);
    }
    __shared__ float by_thread[K][SUM_THREADS * Pack::width];
    for (int k = 0; k < K; k++)
        for (int i = 0; i < Pack::width; i++) by_thread[k][thread * Pack::width + i] = own[k][i];
    __syncthreads();
    double sums[K];
    const auto from_threads = [&](int k, int i) { return by_thread[k][i]; };
    sum_tables(width, rows_at_once, from_threads, sums);
    if (gridDim.y > 1) {
        const int table = static_cast<int>(gridDim.y) * width;
        float *strip = partials + blockIdx.x * K * table;
        for (int k = 0; k < K; k++)
            if (thread < width)
                strip[k * table + blockIdx.y * width + thread] = static_cast<float>(sums[k]);
        if (!arrives_last(arrivals + blockIdx.x, gridDim.y)) return;
        const auto from_blocks = [=](int k, int i) { return __ldcg(strip + k * table + i); };
        sum_tables(width, static_cast<int>(gridDim.y), from_blocks, sums);
    }
    const int64_t channel = int64_t{blockIdx.x} * width + thread;
    if (thread < width && channel < cut.channels) finish(static_cast<int32_t>(channel), sums);
}

/* Takes K sums down each column, in one launch. start(column of packs) gives a function that adds
 * a row's terms: (row, index of the pack, Pack sums[K]). Then finish(channel, double sums[K]). */
template <typename Pack, int K, typename Start, typename Finish>
lace_status column_sums(lace_device *device, int64_t rows, int32_t channels, Start start,
                        Finish finish) {
    const queue &own = queue_of(device);
    const strips cut = cut_into_strips(channels, Pack::width);
    const int most = LACE_MIN(SUM_BLOCKS_PER_PROCESSOR * own.processors, ARRIVAL_COUNTERS);
    const dim3 blocks(cut.count, blocks_per_strip(rows, SUM_THREADS / cut.lanes, cut.count, most));
    float *partials;
    LACE_TAKE(&device->memory, partials, int64_t{most} * K * STRIP_CHANNELS);
    LACE_TRY(launch(device, column_sums_kernel<Pack, K, Start, Finish>, {blocks, SUM_THREADS}, rows,
                    cut, partials, own.arrivals, start, finish));
    lace_pool_give(&device->memory, partials);
    return LACE_OK;
}

/* For sums that are too rare to compile for each type: of term(row, channel). */
template <typename Term, typename Finish>
lace_status plain_column_sums(lace_device *device, int64_t rows, int32_t channels, Term term,
                              Finish finish) {
    using single = pack<float, 1>;
    return column_sums<single, 1>(
        device, rows, channels,
        [=] __device__(int32_t channel) {
            return [=](int64_t row, int64_t, single *sums) { sums[0][0] += term(row, channel); };
        },
        [=] __device__(int32_t channel, const double *sums) {
            finish(channel, static_cast<float>(sums[0]));
        });
}

} // namespace lace_cuda

#endif
