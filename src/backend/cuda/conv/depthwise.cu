#include "backend/cuda/conv/depthwise.cuh"

#include "backend/cuda/conv/conv_ptx.cuh"

namespace lace_cuda {
namespace {

constexpr int TILE_ROWS = WARP;
constexpr int MOST_PIECES = 16;      /* of a row, for one block */
constexpr int MOST_TAPS = 11 * WARP; /* in shared memory at once: all of 7 x 7 x 7 */

/* The pieces of a row that each block takes. */
int32_t block_pieces(int32_t pieces) { return divide_up(pieces, divide_up(pieces, MOST_PIECES)); }

/* The row that is read, or a negative number. */
__device__ int32_t neighbour(const links &from, int32_t tap, int32_t row) {
    int32_t entry = LACE_TAP_ABSENT;
    if (from.kind == link_kind::TABLE && row < from.table.rows) {
        entry = from.table.at(tap, row);
    } else {
        int32_t computed;
        from.compute(tap, row, 1, &computed);
        entry = computed;
    }
    return entry == LACE_TAP_ABSENT ? from.background : entry;
}

template <typename T>
__device__ piece_of<T> load_piece(padded_rows matrix, int32_t row, int32_t piece) {
    return piece_of<T>::load(matrix.data + int64_t{row} * matrix.pitch, piece);
}

template <typename Piece>
__device__ void multiply_add(Piece &sums, const Piece &a, const Piece &b) {
#pragma unroll
    for (int v = 0; v < Piece::width; v++) sums[v] = fmaf(a[v], b[v], sums[v]);
}

/* Shared memory:  neighbours [taps][TILE_ROWS]  present [taps / 32][TILE_ROWS], a bit for each tap
 *
 * First each warp takes some taps, with a lane for each row, so that the table is read in whole
 * lines. Then each thread takes one piece of one row, and visits the taps that are present. */
template <typename T>
__global__ void __launch_bounds__(TILE_ROWS *MOST_PIECES)
    depthwise_kernel(const __grid_constant__ product task, int32_t held_taps) {
    constexpr int BATCH = 8; /* loads of the table that a lane has in flight */
    using piece = piece_of<T>;
    auto *neighbours = reinterpret_cast<int32_t(*)[TILE_ROWS]>(shared_memory());
    auto *present = reinterpret_cast<uint32_t(*)[TILE_ROWS]>(neighbours + held_taps);
    const packed_weights &weights = task.weights;
    const int32_t warps = static_cast<int32_t>(blockDim.x) / WARP;
    const int32_t first_row = blockIdx.x * TILE_ROWS, own = threadIdx.x / warps;
    const int32_t place = blockIdx.y * warps + threadIdx.x % warps;
    const bool works = first_row + own < task.y.rows && place < weights.row_pieces;
    await_previous_kernel();
    piece sums = piece::filled(0.0F);
    for (int v = 0; works && task.bias && v < piece::width; v++)
        sums[v] = task.bias[place * piece::width + v];

    for (int32_t first = 0; first < weights.taps; first += held_taps) {
        const int32_t taps = LACE_MIN(weights.taps - first, held_taps);
        const int32_t words = divide_up(taps, WARP);
        __syncthreads();
        for (int32_t word = warp_index(); word < words; word += warps)
            present[word][lane_index()] = 0;
        __syncthreads();
        for (int32_t tap = warp_index(); tap < taps; tap += BATCH * warps) {
            int32_t found[BATCH];
#pragma unroll
            for (int i = 0; i < BATCH; i++)
                found[i] = tap + i * warps < taps ? neighbour(task.from, first + tap + i * warps,
                                                              first_row + lane_index())
                                                  : LACE_TAP_ABSENT;
#pragma unroll
            for (int i = 0; i < BATCH; i++) {
                const int32_t at = tap + i * warps;
                if (found[i] < 0) continue;
                neighbours[at][lane_index()] = found[i];
                atomicOr(&present[at / WARP][lane_index()], 1U << at % WARP);
            }
        }
        __syncthreads();
        /* One loop over all words, so that rows of a warp do not wait for each other at each. */
        uint32_t bits = works ? present[0][own] : 0;
        for (int32_t word = 0; works; bits &= bits - 1) {
            while (!bits && ++word < words) bits = present[word][own];
            if (!bits) break;
            const int32_t tap = word * WARP + __ffs(bits) - 1;
            multiply_add(sums, load_piece<T>(task.x, neighbours[tap][own], place),
                         piece::load(weights.data, (first + tap) * weights.row_pieces + place));
        }
    }
    if (works) finish_piece<T>(task, sums, first_row + own, place * piece::width);
}

/* A block sums one slice of one tap's pairs. Blocks that run together have the same slice of
 * different taps, which is about the same rows, so they share those in the L2 cache. */
template <typename T>
__global__ void __launch_bounds__(BLOCK)
    depthwise_wgrad_kernel(const __grid_constant__ outer_product task, int32_t pieces,
                           float *parts) {
    constexpr int BATCH = 2;
    using piece = piece_of<T>;
    __shared__ float shares[BLOCK * piece::width];
    const int32_t tap = blockIdx.x, ways = BLOCK / pieces, way = threadIdx.x / pieces;
    const int32_t place = blockIdx.z * pieces + threadIdx.x % pieces;
    const int32_t list = task.lists.pairs ? list_of(task, tap) : tap;
    const bool x_is_coarse = task.transposed != (list != tap);
    await_previous_kernel();
    const int64_t count = task.lists.pairs ? task.lists.counts[list] : task.positions;
    const auto end = static_cast<int32_t>(count * (blockIdx.y + 1) / gridDim.y);
    const auto pair_at = [&](int32_t i) {
        if (i >= end) return row_pair{LACE_TAP_ABSENT};
        return task.lists.pairs ? task.lists.pairs[list * task.lists.capacity + i]
                                : row_pair{neighbour(task.from, tap, i), i};
    };
    piece sums = piece::filled(0.0F);
    const bool works = way < ways && place < task.shape.row_pieces;
    for (auto i = static_cast<int32_t>(count * blockIdx.y / gridDim.y) + way; works && i < end;
         i += BATCH * ways) {
        piece x[BATCH] = {}, dz[BATCH] = {};
#pragma unroll
        for (int k = 0; k < BATCH; k++) {
            const row_pair pair = pair_at(i + k * ways);
            if (pair.fine < 0) continue;
            x[k] = load_piece<T>(task.x, x_is_coarse ? pair.coarse : pair.fine, place);
            dz[k] = load_piece<T>(task.dz, x_is_coarse ? pair.fine : pair.coarse, place);
        }
#pragma unroll
        for (int k = 0; k < BATCH; k++) multiply_add(sums, x[k], dz[k]);
    }
    for (int v = 0; v < piece::width; v++) shares[threadIdx.x * piece::width + v] = sums[v];
    __syncthreads();
    const int32_t width = pieces * piece::width, column = blockIdx.z * width + threadIdx.x;
    if (static_cast<int32_t>(threadIdx.x) >= width || column >= task.shape.columns) return;
    float total = 0.0F;
    for (int32_t other = 0; other < ways; other++) total += shares[other * width + threadIdx.x];
    parts[(int64_t{blockIdx.y} * gridDim.x + tap) * task.shape.columns + column] = total;
}

__global__ void add_slices_kernel(const float *parts, int32_t slices, int64_t weights,
                                  int32_t columns, lace_filter_strides strides, float *gradient) {
    await_previous_kernel();
    for (int64_t i = grid_thread(); i < weights; i += grid_threads()) {
        float total = 0.0F;
#pragma unroll 16
        for (int32_t slice = 0; slice < slices; slice++) total += parts[slice * weights + i];
        gradient[lace_filter_place(strides, static_cast<int32_t>(i / columns), 0,
                                   static_cast<int32_t>(i % columns))] = total;
    }
}

} // namespace

lace_status run_depthwise(lace_device *device, const product &task) {
    const int32_t pieces = block_pieces(task.weights.row_pieces);
    const int32_t taps = LACE_MIN(task.weights.taps, MOST_TAPS);
    const launch_shape shape = {dim3(divide_up(static_cast<int32_t>(task.y.rows), TILE_ROWS),
                                     divide_up(task.weights.row_pieces, pieces)),
                                static_cast<unsigned>(TILE_ROWS * pieces),
                                (taps + divide_up(taps, WARP)) * sizeof(int32_t[TILE_ROWS])};
    return with_dtype(device->dtype, [&](auto value) {
        return launch(device, depthwise_kernel<decltype(value)>, shape, task, taps);
    });
}

lace_status run_depthwise_wgrad(lace_device *device, const outer_product &task,
                                lace_filter_strides strides, float *gradient) {
    constexpr int32_t SLICE_ROWS = 2048, MOST_BLOCKS = 1 << 14, MOST_SLICES = 256;
    const int32_t pieces = block_pieces(task.shape.row_pieces), columns = task.shape.columns;
    const int32_t slices =
        LACE_MAX(LACE_MIN(LACE_MIN(divide_up(task.positions, SLICE_ROWS), MOST_SLICES),
                          MOST_BLOCKS / task.shape.taps),
                 1);
    const int64_t weights = int64_t{task.shape.taps} * columns;
    float *parts = nullptr;
    LACE_TAKE(&device->memory, parts, slices * weights);
    const launch_shape shape = {
        dim3(task.shape.taps, slices, divide_up(task.shape.row_pieces, pieces))};
    LACE_TRY(with_dtype(device->dtype, [&](auto value) {
        return launch(device, depthwise_wgrad_kernel<decltype(value)>, shape, task, pieces, parts);
    }));
    LACE_TRY(launch(device, add_slices_kernel, spread_over(device, weights), parts, slices, weights,
                    columns, strides, gradient));
    lace_pool_give(&device->memory, parts);
    return LACE_OK;
}

} // namespace lace_cuda
