/* Depthwise convolution, where each channel meets only its own weight. Its panels are one vector
 * wide, so that the next vector of a tap is a fixed distance on. */
#include "backend/cpu/simd/products.h"

static void multiply(const lace_product *product) {
    const lace_product p = *product;
    const float *weights = lace_panel_at(p.weights, 0, p.first, p.slot);
    const int64_t taps = p.weights->taps, channels = p.weights->columns - p.first;
    for (int64_t pair = 0; pair < p.pairs.count; pair++) {
        const float *x = p.x + p.pairs.from[pair] * p.x_stride;
        float *sums = p.sums + (p.pairs.to[pair] - p.first_row) * p.sums_stride;
        for (int64_t column = 0; column < p.columns; column += LACE_LANES) {
            lace_vec sum = vec_load(sums + column);
            if (p.shift) sum += vec_load(p.shift + column);
            vec_store(sums + column, vec_fma(vec_load_up_to(x + column, channels - column),
                                             vec_load(weights + column * taps), sum));
        }
    }
}

static void multiply_outer(const lace_outer_product *product) {
    enum { PAIRS_PER_STRIP = 16 }; /* short sums, which the processor overlaps */
    const lace_outer_product p = *product;
    for (int64_t begin = 0; begin < p.pairs.count; begin += PAIRS_PER_STRIP) {
        const int64_t end = LACE_MIN(begin + PAIRS_PER_STRIP, p.pairs.count);
        for (int64_t column = 0; column < p.columns; column += LACE_LANES) {
            const int64_t left = p.columns - column;
            lace_vec sum = vec_zero();
            for (int64_t pair = begin; pair < end; pair++)
                sum =
                    vec_fma(vec_load_up_to(p.x + p.pairs.from[pair] * p.x_stride + column, left),
                            vec_load_up_to(p.dy + p.pairs.to[pair] * p.stride + column, left), sum);
            vec_store_up_to(p.sums + column, vec_load_up_to(p.sums + column, left) + sum, left);
        }
    }
}

const lace_engine LACE_SIMD(lace_depthwise_engine) = {
    .step = LACE_LANES,
    .panel = LACE_LANES,
    .tile_rows = LACE_CACHE_LINE / LACE_LANES,
    .depthwise = true,
    .multiply = multiply,
    .multiply_outer = multiply_outer,
};
