/* The product on Hopper's wgmma. */
#include "backend/cuda/conv/conv_product_kernel.cuh"
#include "backend/cuda/conv/conv_wgmma.cuh"

/* For any target but sm_90a the kernels only trap, and leave members of their tiles unused. */
#pragma nv_diag_suppress declared_but_not_referenced

namespace lace_cuda {
namespace {

/* Each of two groups of warps takes half the rows. While one waits, the other multiplies. */
template <typename T, int TILE_ROWS, int TILE_COLUMNS>
struct wgmma_tile : tile_defaults {
    using stored = T;
    static constexpr bool COMPILED = HAS_WGMMA;
    static constexpr int ROWS = TILE_ROWS;
    static constexpr int COLUMNS = TILE_COLUMNS;
    static constexpr int BLOCKS = ROWS == SHORT_TILE && COLUMNS <= 64 ? 2 : 1;
    static constexpr int SUMS_PER_CYCLE = WGMMA_SUMS_PER_CYCLE;
    static constexpr int FRAGMENTS = ROWS / MMA_ROWS / MULTIPLYING_WARPS;
    static constexpr int WARP_COLUMNS = COLUMNS;

    __device__ static int group_row(int warp, int fragment) {
        return (warp / GROUP_WARPS * FRAGMENTS + fragment) * GROUP_ROWS;
    }

    __device__ static int first_row(int warp, int fragment) {
        return group_row(warp, fragment) + warp % GROUP_WARPS * MMA_ROWS;
    }

    __device__ static int first_column(int) { return 0; }

    template <int COUNT>
    __device__ static void multiply(float (&sums)[FRAGMENTS][COUNT], uint32_t tile, int warp) {
        const uint64_t rows = wgmma_operand(tile + group_row(warp, 0) * LINE_BYTES);
        const uint64_t weights = wgmma_plain_operand(tile + ROWS * LINE_BYTES, COLUMNS);
        wgmma_publish();
        wgmma_pin(sums);
        wgmma_begin();
#pragma unroll
        for (int piece = 0; piece < LINE_PIECES; piece += MMA_PIECES)
#pragma unroll
            for (int f = 0; f < FRAGMENTS; f++)
                wgmma<T, false>(sums[f], rows + f * GROUP_ROWS * LINE_PIECES + piece,
                                weights + piece * COLUMNS);
        wgmma_commit();
        wgmma_await();
        wgmma_pin(sums);
    }
};

/* wgmma would cut floats short, which biases a sum. So rows pass through registers to be rounded,
 * and the weights were rounded when they were packed. */
template <int ROWS, int COLUMNS>
struct tf32_tile : wgmma_tile<float, ROWS, COLUMNS> {
    using tile_shape = wgmma_tile<float, ROWS, COLUMNS>;
    static constexpr int FRAGMENTS = tile_shape::FRAGMENTS;

    template <int COUNT>
    __device__ static void multiply(float (&sums)[FRAGMENTS][COUNT], uint32_t tile, int warp) {
        constexpr int STEPS = LINE_PIECES / MMA_PIECES;
        const int lane = lane_index();
        uint32_t rows[STEPS * FRAGMENTS][4];
#pragma unroll
        for (int i = 0; i < STEPS * FRAGMENTS; i++) {
            const int row = tile_shape::first_row(warp, i % FRAGMENTS) + lane % 16;
            load_matrices<false>(rows[i],
                                 tile + swizzled(row, i / FRAGMENTS * MMA_PIECES + lane / 16));
#pragma unroll
            for (uint32_t &value : rows[i]) {
                value = round_to_tf32(value);
                asm volatile("" : "+r"(value)); /* before the fence */
            }
        }
        const uint64_t weights = wgmma_plain_operand(tile + ROWS * LINE_BYTES, COLUMNS);
        wgmma_publish();
        wgmma_pin(sums);
        wgmma_begin();
#pragma unroll
        for (int i = 0; i < STEPS * FRAGMENTS; i++)
            wgmma_tf32(sums[i % FRAGMENTS], rows[i],
                       weights + i / FRAGMENTS * MMA_PIECES * COLUMNS);
        wgmma_commit();
        wgmma_await();
        wgmma_pin(sums);
    }
};

/* 3xTF32: see fp32_math. The weights were split when they were packed. Each stage is summed apart,
 * its small terms first, and then added outside the tensor cores, which round toward zero. */
template <int COLUMNS>
struct fp32_tile : wgmma_tile<float, SHORT_TILE, COLUMNS> {
    using tile_shape = wgmma_tile<float, SHORT_TILE, COLUMNS>;
    static constexpr int BLOCKS = COLUMNS <= 32 ? 2 : 1, PLANES = 2;
    static constexpr int SUMS_PER_CYCLE = WGMMA_SUMS_PER_CYCLE / fp32_math::INSTRUCTIONS;

    /* Two sets of sums need more than a third of the registers. */
    __device__ static void set_registers(bool multiplying) {
        if constexpr (COLUMNS > 64) {
            if (multiplying)
                asm volatile("setmaxnreg.inc.sync.aligned.u32 200;");
            else
                asm volatile("setmaxnreg.dec.sync.aligned.u32 104;");
        }
    }

    template <int COUNT>
    __device__ static void multiply(float (&sums)[1][COUNT], uint32_t tile, int warp) {
        constexpr int STEPS = LINE_PIECES / MMA_PIECES;
        const int row = tile_shape::first_row(warp, 0) + lane_index() % 16;
        uint32_t high[STEPS][4], low[STEPS][4];
#pragma unroll
        for (int step = 0; step < STEPS; step++) {
            load_matrices<false>(high[step],
                                 tile + swizzled(row, step * MMA_PIECES + lane_index() / 16));
            const fp32_math::parts<4> split(high[step]);
#pragma unroll
            for (int i = 0; i < 4; i++) {
                high[step][i] = split.high[i];
                low[step][i] = split.low[i];
                asm volatile("" : "+r"(high[step][i]), "+r"(low[step][i])); /* before the fence */
            }
        }
        const uint64_t weights = wgmma_plain_operand(tile + SHORT_TILE * LINE_BYTES, COLUMNS);
        const auto weights_at = [&](int plane, int step) {
            return weights + (plane * LINE_PIECES + step * MMA_PIECES) * COLUMNS;
        };
        float stage[1][COUNT];
        wgmma_publish();
        wgmma_begin();
        wgmma_tf32<false>(stage[0], low[0], weights_at(0, 0));
#pragma unroll
        for (int step = 1; step < STEPS; step++)
            wgmma_tf32(stage[0], low[step], weights_at(0, step));
#pragma unroll
        for (int i = 0; i < 2 * STEPS; i++)
            wgmma_tf32(stage[0], high[i % STEPS], weights_at(i < STEPS, i % STEPS));
        wgmma_commit();
        wgmma_await();
        wgmma_pin(stage);
#pragma unroll
        for (int i = 0; i < COUNT; i++) sums[0][i] += stage[0][i];
    }
};

template <typename T>
product_kernels kernels_for() {
    return product_kernels_of<wgmma_tile<T, SHORT_TILE, 32>, wgmma_tile<T, SHORT_TILE, 64>,
                              wgmma_tile<T, SHORT_TILE, 96>, wgmma_tile<T, SHORT_TILE, 128>,
                              wgmma_tile<T, SHORT_TILE, 192>, wgmma_tile<T, SHORT_TILE, 256>,
                              wgmma_tile<T, TALL_TILE, 32>, wgmma_tile<T, TALL_TILE, 64>,
                              wgmma_tile<T, TALL_TILE, 96>, wgmma_tile<T, TALL_TILE, 128>>();
}

} // namespace

product_kernels wgmma_product_kernels(const lace_device *device) {
    if (device->precision == LACE_PRECISION_FP32)
        return product_kernels_of<fp32_tile<32>, fp32_tile<64>, fp32_tile<96>, fp32_tile<128>>();
    if (device->dtype == LACE_F32)
        return product_kernels_of<tf32_tile<SHORT_TILE, 32>, tf32_tile<SHORT_TILE, 64>,
                                  tf32_tile<SHORT_TILE, 128>, tf32_tile<TALL_TILE, 64>>();
    return device->dtype == LACE_F16 ? kernels_for<__half>() : kernels_for<__nv_bfloat16>();
}

} // namespace lace_cuda
