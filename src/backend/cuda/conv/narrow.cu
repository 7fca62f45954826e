/* A warp multiplies 32 rows by one group's columns, straight from the L1 cache, where neighbouring
 * taps find each other's rows. Each lane of a quad loads one piece, of a row or of a column:
 *
 *     lane 0   lane 1   lane 2   lane 3
 *     0..7     8..15    16..23   24..31     channels; each half of a piece goes to one mma
 *
 * That is not the instruction's order of channels, but rows and columns have the same. */
#include "backend/cuda/conv/narrow.cuh"

#include "backend/cuda/conv/conv_math.cuh"

namespace lace_cuda {
namespace {

constexpr int VALUES = PIECE_VALUES<__half>;
constexpr int BLOCK_GROUPS = 4;
constexpr int FRAGMENTS = WARP / MMA_ROWS;
constexpr int HALF_ROWS = MMA_ROWS / 2;

__device__ __forceinline__ uint4 load_if(bool wanted, const char *from) {
    return wanted ? *reinterpret_cast<const uint4 *>(from) : uint4{};
}

/* `entries` is [taps, BLOCK], from this lane's first row on. */
template <typename T>
__device__ void multiply_group(const product &task, const int32_t *entries, int32_t group,
                               float (&sums)[FRAGMENTS][MMA_SUMS]) {
    const packed_weights &weights = task.weights;
    const bool has_column = lane_index() / QUAD < weights.group_columns;
    const int32_t column = group * weights.group_columns + (has_column ? lane_index() / QUAD : 0);
    const int32_t pieces = weights.group_channels / VALUES;
    const int32_t first = group * pieces + lane_index() % QUAD;
    const int64_t pitch = int64_t{weights.padded_columns} * PIECE_BYTES;
    const char *filter = weights.data + (first - weights.first_piece(column)) * pitch +
                         packed_column<T>(column) * PIECE_BYTES;
    for (int32_t tap = 0; tap < weights.taps; tap++, filter += weights.pieces * pitch) {
        int32_t rows[2 * FRAGMENTS];
#pragma unroll
        for (int i = 0; i < 2 * FRAGMENTS; i++) {
            rows[i] = entries[tap * BLOCK + i * HALF_ROWS];
            if (rows[i] == LACE_TAP_ABSENT) rows[i] = task.from.background;
        }
#pragma unroll 2
        for (int32_t piece = 0; piece < pieces; piece += QUAD) {
            const uint4 w = load_if(has_column, filter + piece * pitch);
            const char *x = task.x.data + (first + piece) * PIECE_BYTES;
            uint4 read[2 * FRAGMENTS];
#pragma unroll
            for (int i = 0; i < 2 * FRAGMENTS; i++)
                read[i] = load_if(rows[i] >= 0, x + int64_t{rows[i]} * task.x.pitch);
#pragma unroll
            for (int f = 0; f < FRAGMENTS; f++) {
                const uint4 upper = read[2 * f], lower = read[2 * f + 1];
                const uint32_t a[] = {upper.x, lower.x, upper.y, lower.y,
                                      upper.z, lower.z, upper.w, lower.w};
                const uint32_t b[] = {w.x, w.y, w.z, w.w};
                mma<T>(sums[f], a, b);
                mma<T>(sums[f], a + 4, b + 2);
            }
        }
    }
}

template <typename T>
__device__ void store_group(const product &task, int64_t first_row, int32_t group,
                            const float (&sums)[FRAGMENTS][MMA_SUMS]) {
#pragma unroll
    for (int i = 0; i < FRAGMENTS * MMA_SUMS; i++) {
        const int64_t row = first_row + i / 2 * HALF_ROWS;
        const int32_t within = lane_index() % QUAD * 2 + i % 2;
        if (row >= task.y.rows || within >= task.weights.group_columns) continue;
        const int32_t column = group * task.weights.group_columns + within;
        const int64_t place = row * task.y.channels + column;
        pack<T, 1> value = {sums[i / MMA_SUMS][i % MMA_SUMS] + (task.bias ? task.bias[column] : 0)};
        if (task.residual) value += pack<T, 1>::load(task.residual, place);
        activate(task.activation, value.values);
        value.store(task.y.data, place);
    }
}

/* Blocks that run together share their rows, so that those are read from memory once. */
template <typename T>
__global__ void __launch_bounds__(BLOCK, 3)
    narrow_kernel(const __grid_constant__ product task, int32_t groups) {
    constexpr int RUN = 8;
    await_previous_kernel();
    auto *entries = reinterpret_cast<int32_t *>(shared_memory());
    const uint32_t across = divide_up(groups, BLOCK_GROUPS);
    const auto first_row = static_cast<int32_t>(blockIdx.x / across * BLOCK);
    for (int32_t i = threadIdx.x * RUN; i < task.weights.taps * BLOCK; i += BLOCK * RUN)
        task.from.compute(i / BLOCK, first_row + i % BLOCK, RUN, entries + i);
    __syncthreads();
    const int own = warp_index() * WARP + lane_index() / QUAD;
    const auto first = static_cast<int32_t>(blockIdx.x % across * BLOCK_GROUPS);
    for (int32_t group = first; group < min(first + BLOCK_GROUPS, groups); group++) {
        float sums[FRAGMENTS][MMA_SUMS] = {};
        multiply_group<T>(task, entries + own, group, sums);
        store_group<T>(task, int64_t{first_row} + own, group, sums);
    }
}

} // namespace

bool is_narrow(const packed_weights &weights) {
    return weights.piece_values == VALUES && weights.taps <= MASK_TAPS &&
           weights.group_columns <= MMA_COLUMNS && weights.columns > weights.group_columns &&
           weights.group_channels > 0 && weights.group_channels % (QUAD * VALUES) == 0;
}

lace_status run_narrow(lace_device *device, const product &task) {
    const int32_t groups = task.weights.columns / task.weights.group_columns;
    const int64_t blocks = lace_divide_up(task.y.rows, BLOCK) * divide_up(groups, BLOCK_GROUPS);
    return launch(
        device, device->dtype == LACE_F16 ? narrow_kernel<__half> : narrow_kernel<__nv_bfloat16>,
        {static_cast<unsigned>(blocks), BLOCK, sizeof(int32_t) * BLOCK * task.weights.taps}, task,
        groups);
}

} // namespace lace_cuda
