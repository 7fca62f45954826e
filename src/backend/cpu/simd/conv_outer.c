/* The outer products of a weight gradient: a tile of it stays in registers while a strip of pairs
 * goes by. The strip's dy is first copied into a panel, which every tile reads again. */
#include "backend/cpu/simd/products.h"

enum { PAIRS_PER_STRIP = 96, LONGEST_STRIP = PAIRS_PER_STRIP * 3 / 2 };

typedef struct strip {
    _Alignas(LACE_CACHE_LINE) float dy[LONGEST_STRIP * PANEL];
    int64_t rows[LONGEST_STRIP]; /* offsets in x */
    int64_t count;
} strip;

LACE_KERNEL void multiply_tile(const strip *pairs, const float *x, lace_rows gradient, int height,
                               int vectors) {
    lace_vec sums[TILE_ROWS][MOST_VECTORS];
    LACE_UNROLL for (int i = 0; i < height; i++) {
        LACE_UNROLL for (int v = 0; v < vectors; v++) sums[i][v] = vec_zero();
    }
    const float *panel = pairs->dy;
    for (int64_t pair = 0; pair < pairs->count; pair++, panel += vectors * LACE_LANES) {
        const float *row = x + pairs->rows[pair];
        lace_vec dy[MOST_VECTORS];
        LACE_UNROLL for (int v = 0; v < vectors; v++) dy[v] = vec_load(panel + v * LACE_LANES);
        LACE_UNROLL for (int i = 0; i < height; i++) {
            const lace_vec value = vec_splat(row[i]);
            LACE_UNROLL for (int v = 0; v < vectors; v++) sums[i][v] =
                vec_fma(value, dy[v], sums[i][v]);
        }
    }
    LACE_UNROLL for (int i = 0; i < height; i++) {
        LACE_UNROLL for (int v = 0; v < vectors; v++) {
            float *place = gradient.data + i * gradient.stride + v * LACE_LANES;
            const int left = v + 1 < vectors ? LACE_LANES : gradient.columns - v * LACE_LANES;
            vec_store_up_to(place, vec_load_up_to(place, left) + sums[i][v], left);
        }
    }
}

LACE_KERNEL void multiply_panel(const lace_outer_product *product, const int32_t *to,
                                int32_t column, strip *pairs, int vectors) {
    lace_rows gradient = {product->sums + column, product->stride,
                          .columns = LACE_MIN(PANEL, product->columns - column)};
    for (int64_t pair = 0; pair < pairs->count; pair++) {
        const float *dy = product->dy + to[pair] * gradient.stride + column;
        LACE_UNROLL for (int v = 0; v < vectors; v++) {
            const int left = v + 1 < vectors ? LACE_LANES : gradient.columns - v * LACE_LANES;
            vec_store(pairs->dy + (pair * vectors + v) * LACE_LANES,
                      vec_load_up_to(dy + v * LACE_LANES, left));
        }
    }
    for (int32_t segment = 0; segment < product->segments; segment++) {
        for (int32_t k = 0, height; k < product->depth; k += height) {
            const float *x = product->x + product->offsets[segment] + k;
            height = tile_height(product->depth - k);
            switch (height) {
            case 1: multiply_tile(pairs, x, gradient, 1, vectors); break;
            case 2: multiply_tile(pairs, x, gradient, 2, vectors); break;
            case 3: multiply_tile(pairs, x, gradient, 3, vectors); break;
            case 4: multiply_tile(pairs, x, gradient, 4, vectors); break;
            case 5: multiply_tile(pairs, x, gradient, 5, vectors); break;
            default: multiply_tile(pairs, x, gradient, TILE_ROWS, vectors); break;
            }
            gradient.data += height * gradient.stride;
        }
    }
}

void LACE_SIMD(lace_multiply_outer)(const lace_outer_product *product) {
    strip pairs;
    for (int64_t begin = 0; begin < product->pairs.count; begin += pairs.count) {
        const int64_t left = product->pairs.count - begin;
        const int32_t *to = product->pairs.to + begin;
        pairs.count = left <= LONGEST_STRIP ? left : PAIRS_PER_STRIP;
        for (int64_t pair = 0; pair < pairs.count; pair++)
            pairs.rows[pair] = product->pairs.from[begin + pair] * product->x_stride;
        for (int32_t column = 0; column < product->columns; column += PANEL) {
            const int64_t vectors = lace_divide_up(product->columns - column, LACE_LANES);
            if (vectors >= TILE_VECTORS)
                multiply_panel(product, to, column, &pairs, TILE_VECTORS);
            else if (TILE_VECTORS > 3 && vectors == 3)
                multiply_panel(product, to, column, &pairs, 3);
            else if (TILE_VECTORS > 2 && vectors == 2)
                multiply_panel(product, to, column, &pairs, 2);
            else
                multiply_panel(product, to, column, &pairs, 1);
        }
    }
}
