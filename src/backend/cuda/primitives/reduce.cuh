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

/* Combines a value from each thread along x, and gives all of them the result. Blocks are one
 * thread or one warp wide, or whole warps wide and one high. */
template <typename T, typename Combine>
__device__ __forceinline__ T combine_along_x(T value, Combine combine) {
    if (blockDim.x == 1) return value;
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

/* In the kernels below, blocks along x are the strips and those along y share a strip's rows. A
 * thread stays in one column of packs, so that what it knows of those channels stays in registers.
 * It reads N matrices several rows ahead, since one block must keep an SM's loads in flight. */
constexpr int STRIP_THREADS = 512;

template <int N>
struct matrices {
    const void *data[N ? N : 1];
    static constexpr int blocks_per_sm = N ? 1 : 2;
    static constexpr int rows_ahead = N == 0 ? 2 : N == 1 ? 8 : N == 2 ? 4 : 3;
};

__device__ __forceinline__ int strip_lane(const strips &cut) { return threadIdx.x % cut.lanes; }

/* The thread's column of packs, which may be past the last. */
__device__ __forceinline__ int32_t strip_column(const strips &cut) {
    return static_cast<int32_t>(blockIdx.x) * cut.lanes + strip_lane(cut);
}

template <typename T, int M>
struct several {
    T values[M];
    __device__ const T &operator[](int i) const { return values[i]; }
};

/* find(channel) gives several<float, M>. The block shares that work, and each thread gets the packs
 * for its own channels. */
template <typename Pack, int M, typename Find>
__device__ __forceinline__ auto by_channel(const strips &cut, Find find) {
    using floats = pack<float, Pack::width>;
    __shared__ __align__(32) float table[M][STRIP_CHANNELS];
    const int width = cut.lanes * Pack::width;
    const int64_t channel = int64_t{blockIdx.x} * width + threadIdx.x;
    if (threadIdx.x < width && channel < cut.channels) {
        const several<float, M> found = find(static_cast<int32_t>(channel));
        for (int m = 0; m < M; m++) table[m][threadIdx.x] = found[m];
    }
    __syncthreads();
    several<floats, M> own;
    for (int m = 0; m < M; m++) own.values[m] = floats::load(table[m], strip_lane(cut));
    return own;
}

/* All threads call start(cut), while their first rows load. It gives a function, which gets each
 * of the thread's rows: (row, index of the pack, the N packs, `more`). */
template <typename Pack, bool UPWARDS, int N, typename Start, typename... More>
__device__ __forceinline__ void walk_strip(int32_t rows, const strips &cut, const matrices<N> &from,
                                           const Start &start, More... more) {
    constexpr int AHEAD = matrices<N>::rows_ahead;
    using bits = typename Pack::bits;
    const int rows_at_once = STRIP_THREADS / cut.lanes, own_row = threadIdx.x / cut.lanes;
    const int32_t column = strip_column(cut), top = blockIdx.y * rows_at_once + own_row;
    const int32_t gap = static_cast<int32_t>(gridDim.y) * rows_at_once;
    const bool works = own_row < rows_at_once && column < cut.packs && top < rows;
    const int32_t count = works ? (rows - top - 1) / gap + 1 : 0;
    const auto row_at = [&](int32_t turn) {
        return top + (UPWARDS ? count - 1 - turn : turn) * gap;
    };
    const auto index_at = [&](int32_t turn) { return int64_t{row_at(turn)} * cut.packs + column; };
    bits ahead[AHEAD][N ? N : 1] = {};
    const auto load = [&](int32_t first) {
#pragma unroll
        for (int i = 0; i < AHEAD; i++)
            for (int n = 0; n < N; n++)
                if (first + i < count)
                    ahead[i][n] = static_cast<const bits *>(from.data[n])[index_at(first + i)];
    };
    load(0);
    const auto visit = start(cut);
    for (int32_t first = 0; first < count; load(first += AHEAD)) {
#pragma unroll
        for (int i = 0; i < AHEAD; i++) {
            if (first + i >= count) break;
            Pack values[N ? N : 1];
            for (int n = 0; n < N; n++) values[n] = Pack::of_bits(ahead[i][n]);
            visit(int64_t{row_at(first + i)}, index_at(first + i), values, more...);
        }
    }
}

template <int N>
launch_shape over_strips(const lace_device *device, int64_t rows, const strips &cut) {
    const int most =
        LACE_MIN(matrices<N>::blocks_per_sm * queue_of(device).processors, ARRIVAL_COUNTERS);
    return {dim3(cut.count, blocks_per_strip(rows, STRIP_THREADS / cut.lanes, cut.count, most)),
            STRIP_THREADS};
}

template <typename Pack, int N, typename Start>
__global__ void __launch_bounds__(STRIP_THREADS, matrices<N>::blocks_per_sm)
    each_pack_kernel(int32_t rows, strips cut, matrices<N> from, Start start) {
    await_previous_kernel();
    walk_strip<Pack, true>(rows, cut, from, start);
}

/* Visits every pack, as walk_strip says, from the last row up: column_sums has left those in L2. */
template <typename Pack, int N, typename Start>
lace_status for_each_pack(lace_device *device, int64_t rows, int32_t channels, matrices<N> from,
                          Start start) {
    const strips cut = cut_into_strips(channels, Pack::width);
    return launch(device, each_pack_kernel<Pack, N, Start>, over_strips<N>(device, rows, cut),
                  static_cast<int32_t>(rows), cut, from, start);
}

/* Sums down a table whose rows are `fours` float4 wide. Thread c gets column c's sum. `by_part`
 * is shared scratch for each thread. */
template <typename Read>
__device__ __forceinline__ double sum_table(int rows, int fours, float4 *by_part, Read read) {
    constexpr int MOST_PARTS = 16, AT_ONCE = 8;
    const int thread = static_cast<int>(threadIdx.x);
    const int parts = min(STRIP_THREADS / fours, MOST_PARTS), gap = parts * fours;
    float4 sum = {};
    for (int first = thread; thread < gap && first < rows * fours; first += AT_ONCE * gap) {
        float4 terms[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            terms[i] = first + i * gap < rows * fours ? read(first + i * gap) : float4{};
        for (const float4 &term : terms)
            sum = {sum.x + term.x, sum.y + term.y, sum.z + term.z, sum.w + term.w};
    }
    by_part[thread] = sum;
    __syncthreads();
    double total = 0.0;
    for (int part = 0; thread < 4 * fours && part < parts; part++)
        total += reinterpret_cast<const float *>(by_part + part * fours)[thread];
    return total;
}

/* A block's K sums for each channel of a strip lie one after another, in whole float4s. */
__host__ __device__ constexpr int fours_for(int sums) { return (sums + 3) / 4; }

/* Work for further blocks of column_sums, while its few are busy: visit(i) for each of `count`. */
template <typename Visit>
struct side_work {
    int64_t count;
    Visit visit;
};

struct no_side_work {
    static constexpr int64_t count = 0;
    __device__ static void visit(int64_t) {}
};

template <typename Pack, int K, int N, typename Start, typename Finish, typename Side>
__global__ void __launch_bounds__(STRIP_THREADS, matrices<N>::blocks_per_sm)
    column_sums_kernel(int32_t rows, strips cut, matrices<N> from, float4 *partials,
                       unsigned *arrivals, Start start, Finish finish, Side side) {
    await_previous_kernel();
    if (side.count && blockIdx.z > 0) {
        const int64_t block = ((blockIdx.z - 1) * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
        const int64_t i = block * STRIP_THREADS + threadIdx.x;
        if (i < side.count) side.visit(i);
        return;
    }
    Pack own[K] = {};
    walk_strip<Pack, false>(rows, cut, from, start, &own[0]);
    const int thread = static_cast<int>(threadIdx.x), rows_at_once = STRIP_THREADS / cut.lanes;
    const int width = cut.lanes * Pack::width, fours = fours_for(K * width);
    __shared__ __align__(32) float4 by_thread[STRIP_THREADS * fours_for(K * Pack::width)];
    __shared__ float4 by_part[STRIP_THREADS];
    for (int k = 0; k < K && thread < rows_at_once * cut.lanes; k++) {
        pack<float, Pack::width> sums;
        for (int i = 0; i < Pack::width; i++) sums[i] = own[k][i];
        sums.store(by_thread + thread / cut.lanes * fours, k * cut.lanes + strip_lane(cut));
    }
    __syncthreads();
    double total = sum_table(rows_at_once, fours, by_part, [&](int i) { return by_thread[i]; });
    if (gridDim.y > 1) {
        float4 *strip = partials + blockIdx.x * gridDim.y * fours;
        if (thread < 4 * fours)
            reinterpret_cast<float *>(strip + blockIdx.y * fours)[thread] =
                static_cast<float>(total);
        if (!arrives_last(arrivals + blockIdx.x, gridDim.y)) return;
        total = sum_table(gridDim.y, fours, by_part, [=](int i) { return __ldcg(strip + i); });
    }
    __shared__ double totals[K * STRIP_CHANNELS];
    if (thread < K * width) totals[thread] = total;
    __syncthreads();
    const int64_t channel = int64_t{blockIdx.x} * width + thread;
    if (thread >= width || channel >= cut.channels) return;
    double sums[K];
    for (int k = 0; k < K; k++) sums[k] = totals[k * width + thread];
    finish(static_cast<int32_t>(channel), sums);
}

/* Takes K sums down each column, in one launch. `start` is as for walk_strip, and its function adds
 * a row's terms to its last argument, Pack sums[K]. Then finish(channel, double sums[K]). */
template <typename Pack, int K, int N, typename Start, typename Finish,
          typename Side = no_side_work>
lace_status column_sums(lace_device *device, int64_t rows, int32_t channels, matrices<N> from,
                        Start start, Finish finish, Side side = {}) {
    const strips cut = cut_into_strips(channels, Pack::width);
    launch_shape shape = over_strips<N>(device, rows, cut);
    if (side.count)
        shape.blocks.z +=
            lace_divide_up(side.count, shape.blocks.x * shape.blocks.y * STRIP_THREADS);
    const int64_t blocks = shape.blocks.y > 1 ? shape.blocks.x * shape.blocks.y : 0;
    float4 *partials;
    LACE_TAKE(&device->memory, partials, blocks * fours_for(K * cut.lanes * Pack::width));
    LACE_TRY(launch(device, column_sums_kernel<Pack, K, N, Start, Finish, Side>, shape,
                    static_cast<int32_t>(rows), cut, from, partials, queue_of(device).arrivals,
                    start, finish, side));
    lace_pool_give(&device->memory, partials);
    return LACE_OK;
}

/* For sums that are too rare to compile for each type: of term(row, channel). */
template <typename Term, typename Finish>
lace_status plain_column_sums(lace_device *device, int64_t rows, int32_t channels, Term term,
                              Finish finish) {
    using single = pack<float, 1>;
    return column_sums<single, 1>(
        device, rows, channels, matrices<0>{},
        [=] __device__(const strips &cut) {
            const int32_t channel = strip_column(cut);
            return [=](int64_t row, int64_t, const single *, single *sums) {
                sums[0][0] += term(row, channel);
            };
        },
        [=] __device__(int32_t channel, const double *sums) {
            finish(channel, static_cast<float>(sums[0]));
        });
}

} // namespace lace_cuda

#endif
