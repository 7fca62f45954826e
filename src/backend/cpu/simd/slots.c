#include "backend/cpu/simd/slots.h"

#include "backend/cpu/simd/products.h"

static const lace_engine vectors = {
    .step = LACE_LANES,
    .panel = PANEL,
    .tile_rows = TILE_ROWS,
    .segmented = true,
    .multiply = LACE_SIMD(lace_multiply_rows),
    .multiply_outer = LACE_SIMD(lace_multiply_outer),
};

void LACE_SIMD(lace_cpu_install)(lace_cpu_table *table) {
    table->rows = &LACE_SIMD(lace_conv_rows);
    table->vectors = &vectors;
    table->depthwise = &LACE_SIMD(lace_depthwise_engine);
    table->window_pool.forward = LACE_SIMD(lace_window_pool_forward);
    table->window_pool.backward = LACE_SIMD(lace_window_pool_backward);
}
