/* The inner product of convolution: a tile of sums stays in registers while rows of x, read where
 * they lie, meet a panel of weights. */
#include "backend/cpu/simd/products.h"

/* A strip's rows of x stay in cache from panel to panel, and a panel from tile to tile. */
enum { PAIRS_PER_STRIP = 96, STRIP_DEPTH = 256 };

/* Where a tile is. */
typedef struct tile {
    int64_t pair;
    int32_t column;       /* counted from the product's first */
    const float *weights; /* its panel */
    int64_t next_panel;   /* how far on that is, for a tile wider than one */
} tile;

LACE_KERNEL void multiply_tile(const lace_product *product, tile at, int height, int vectors) {
    const int64_t width = LACE_MIN(vectors, TILE_VECTORS) * LACE_LANES;
    const int64_t depth = product->depth;
    const int32_t *to = product->pairs.to + at.pair, *from = product->pairs.from + at.pair;
    const float *weights = at.weights;
    float *places[TILE_ROWS];
    lace_vec sums[TILE_ROWS][MOST_VECTORS];
    LACE_UNROLL for (int i = 0; i < height; i++) {
        places[i] = product->sums + (to[i] - product->first_row) * product->sums_stride + at.column;
        LACE_UNROLL for (int v = 0; v < vectors; v++) sums[i][v] =
            vec_load(places[i] + v * LACE_LANES);
    }
    if (product->shift) {
        LACE_UNROLL for (int v = 0; v < vectors; v++) {
            const lace_vec shift = vec_load(product->shift + at.column + v * LACE_LANES);
            LACE_UNROLL for (int i = 0; i < height; i++) sums[i][v] += shift;
        }
    }
    for (int32_t segment = 0; segment < product->segments; segment++) {
        const float *rows[TILE_ROWS];
        LACE_UNROLL for (int i = 0; i < height; i++) {
            rows[i] = product->x + product->offsets[segment] + from[i] * product->x_stride;
        }
        for (int64_t k = 0; k < depth; k++, weights += width) {
            lace_vec w[MOST_VECTORS];
            LACE_UNROLL for (int v = 0; v < vectors; v++) {
                w[v] = vec_load(weights + v / TILE_VECTORS * at.next_panel +
                                v % TILE_VECTORS * LACE_LANES);
            }
            LACE_UNROLL for (int i = 0; i < height; i++) {
                const lace_vec x = vec_splat(rows[i][k]);
                LACE_UNROLL for (int v = 0; v < vectors; v++) sums[i][v] =
                    vec_fma(x, w[v], sums[i][v]);
            }
        }
    }
    LACE_UNROLL for (int i = 0; i < height; i++) {
        LACE_UNROLL for (int v = 0; v < vectors; v++)
            vec_store(places[i] + v * LACE_LANES, sums[i][v]);
    }
}

LACE_KERNEL void multiply_tiles(const lace_product *product, tile at, int64_t end, int vectors) {
    for (int height; at.pair < end; at.pair += height) {
        height = tile_height(end - at.pair);
        lace_lookahead_step(product->ahead);
        switch (height) {
        case 1: multiply_tile(product, at, 1, vectors); break;
        case 2: multiply_tile(product, at, 2, vectors); break;
        case 3: multiply_tile(product, at, 3, vectors); break;
        case 4: multiply_tile(product, at, 4, vectors); break;
        case 5: multiply_tile(product, at, 5, vectors); break;
        default: multiply_tile(product, at, TILE_ROWS, vectors); break;
        }
    }
}

/* Multiplies pairs `begin` to `end` by the panel at a column, less its first `skipped` rows.
 * Gives the columns done. */
static int32_t multiply_panel(const lace_product *product, int64_t begin, int64_t end,
                              int32_t column, int64_t skipped) {
    enum { WIDE = MOST_VECTORS * LACE_LANES };
    const lace_panels *weights = product->weights;
    const int32_t first = product->first + column, width = lace_panel_width(weights, first);
    const tile at = {begin, column,
                     lace_panel_at(weights, product->group, first, product->slot) + skipped * width,
                     (int64_t)weights->taps * weights->words * PANEL};
    /* One or two rows need more than a narrow panel to keep the multipliers busy. */
    if ((int)PANEL < WIDE && end - begin <= 2 && product->columns - column >= WIDE) {
        if (end - begin == 1)
            multiply_tile(product, at, 1, MOST_VECTORS);
        else
            multiply_tile(product, at, 2, MOST_VECTORS);
        return WIDE;
    }
    if (width == PANEL)
        multiply_tiles(product, at, end, TILE_VECTORS);
    else if (TILE_VECTORS > 3 && width == 3 * LACE_LANES)
        multiply_tiles(product, at, end, 3);
    else if (TILE_VECTORS > 2 && width == 2 * LACE_LANES)
        multiply_tiles(product, at, end, 2);
    else
        multiply_tiles(product, at, end, 1);
    return width;
}

static void multiply_strips(const lace_product *product, int64_t skipped) {
    const int64_t count = product->pairs.count;
    for (int64_t begin = 0, end; begin < count; begin = end) {
        end = count - begin < PAIRS_PER_STRIP * 3 / 2 ? count : begin + PAIRS_PER_STRIP;
        for (int32_t column = 0; column < product->columns;)
            column += multiply_panel(product, begin, end, column, skipped);
    }
}

void LACE_SIMD(lace_multiply_rows)(const lace_product *product) {
    if (product->depth <= STRIP_DEPTH * 3 / 2 || product->segments > 1 ||
        product->pairs.count <= TILE_ROWS) {
        multiply_strips(product, 0);
        return;
    }
    lace_product part = *product;
    for (int32_t skipped = 0; skipped < product->depth; skipped += STRIP_DEPTH) {
        part.x = product->x + skipped;
        part.depth = LACE_MIN(STRIP_DEPTH, product->depth - skipped);
        multiply_strips(&part, skipped);
        part.shift = NULL;
    }
}
