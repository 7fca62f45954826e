/* The outer products of a weight gradient: a tile of it stays in registers while a strip of pairs
 * goes by. The strip's dy is first copied into panels. So is its x where that is read many times,
 * since rows a power of two apart would push each other out of cache. */
#include "backend/cpu/simd/products.h"

enum { PAIRS_PER_STRIP = 96, LONGEST_STRIP = 128, STRIP_COLUMNS = 128, STRIP_DEPTH = 48 };

typedef struct strip {
    _Alignas(LACE_CACHE_LINE) float dy[LONGEST_STRIP * STRIP_COLUMNS]; /* [panels, pairs, width] */
    float x[LONGEST_STRIP * STRIP_DEPTH];
    int64_t rows[LONGEST_STRIP]; /* where each pair's x is */
    lace_pairs pairs;
    lace_lookahead *ahead;
} strip;

LACE_KERNEL void multiply_step(const float *row, const float *panel, lace_vec sums[][MOST_VECTORS],
                               int height, int vectors) {
    lace_vec dy[MOST_VECTORS];
    LACE_UNROLL for (int v = 0; v < vectors; v++) dy[v] = vec_load(panel + v * LACE_LANES);
    LACE_UNROLL for (int i = 0; i < height; i++) {
        const lace_vec value = vec_splat(row[i]);
        LACE_UNROLL for (int v = 0; v < vectors; v++) vec_add_product(&sums[i][v], value, dy[v]);
    }
}

LACE_KERNEL void multiply_tile(const strip *work, const float *x, const float *panel,
                               lace_rows gradient, int height, int vectors) {
    lace_vec sums[TILE_ROWS][MOST_VECTORS];
    LACE_UNROLL for (int i = 0; i < height; i++) {
        LACE_UNROLL for (int v = 0; v < vectors; v++) sums[i][v] = vec_zero();
    }
    const int64_t *rows = work->rows, *end = rows + work->pairs.count;
    if (height > 3 && vectors == TILE_VECTORS) {
        for (int64_t turns = work->pairs.count / STEPS; turns > 0; turns--) {
            LACE_UNROLL for (int i = 0; i < STEPS; i++) {
                multiply_step(x + rows[i], panel + i * PANEL, sums, height, vectors);
            }
            rows += STEPS;
            panel += STEPS * PANEL;
        }
    }
    for (; rows < end; panel += vectors * LACE_LANES)
        multiply_step(x + *rows++, panel, sums, height, vectors);
    LACE_UNROLL for (int i = 0; i < height; i++) {
        LACE_UNROLL for (int v = 0; v < vectors; v++) {
            float *place = gradient.data + i * gradient.stride + v * LACE_LANES;
            const int left = v + 1 < vectors ? LACE_LANES : gradient.columns - v * LACE_LANES;
            vec_store_up_to(place, vec_load_up_to(place, left) + sums[i][v], left);
        }
    }
}

LACE_KERNEL void multiply_panel(const strip *work, const float *x, const float *panel,
                                lace_rows gradient, int vectors) {
    for (int64_t k = 0, height; k < gradient.count; k += height) {
        height = tile_height(gradient.count - k);
        lace_lookahead_step(work->ahead);
        switch (height) {
        case 1: multiply_tile(work, x + k, panel, gradient, 1, vectors); break;
        case 2: multiply_tile(work, x + k, panel, gradient, 2, vectors); break;
        case 3: multiply_tile(work, x + k, panel, gradient, 3, vectors); break;
        case 4: multiply_tile(work, x + k, panel, gradient, 4, vectors); break;
        case 5: multiply_tile(work, x + k, panel, gradient, 5, vectors); break;
        default: multiply_tile(work, x + k, panel, gradient, TILE_ROWS, vectors); break;
        }
        gradient.data += height * gradient.stride;
    }
}

static void multiply_panels(const strip *work, const float *x, lace_rows gradient) {
    for (int32_t column = 0; column < gradient.columns; column += PANEL) {
        const float *panel = work->dy + column * work->pairs.count;
        const lace_rows part = {gradient.data + column, gradient.stride, gradient.count,
                                LACE_MIN(PANEL, gradient.columns - column)};
        const int64_t vectors = lace_divide_up(part.columns, LACE_LANES);
        if (vectors == TILE_VECTORS)
            multiply_panel(work, x, panel, part, TILE_VECTORS);
        else if (TILE_VECTORS > 3 && vectors == 3)
            multiply_panel(work, x, panel, part, 3);
        else if (TILE_VECTORS > 2 && vectors == 2)
            multiply_panel(work, x, panel, part, 2);
        else
            multiply_panel(work, x, panel, part, 1);
    }
}

/* Copies `columns` of each listed row, padded to whole vectors, to rows `to_stride` apart. */
LACE_KERNEL void gather_rows(float *to, int64_t to_stride, const float *from, int64_t from_stride,
                             const int32_t *rows, int64_t count, int columns) {
    for (int64_t i = 0; i < count; i++) {
        const float *row = from + rows[i] * from_stride;
        LACE_UNROLL for (int v = 0; v < LACE_MAX((int)PANEL, STRIP_DEPTH) / LACE_LANES; v++) {
            const int column = v * LACE_LANES;
            if (column >= columns) break;
            vec_store(to + i * to_stride + column, vec_load_up_to(row + column, columns - column));
        }
    }
}

static void gather_dy(strip *work, const float *dy, int64_t stride, int32_t columns) {
    const lace_pairs pairs = work->pairs;
    const int32_t whole = columns / PANEL * PANEL;
    for (int32_t column = 0; column < whole; column += PANEL)
        gather_rows(work->dy + column * pairs.count, PANEL, dy + column, stride, pairs.to,
                    pairs.count, PANEL);
    if (whole < columns)
        gather_rows(work->dy + whole * pairs.count, lace_round_up(columns - whole, LACE_LANES),
                    dy + whole, stride, pairs.to, pairs.count, columns - whole);
}

static void multiply_copied(strip *work, const float *x, int64_t stride, lace_rows gradient) {
    const lace_pairs pairs = work->pairs;
    for (int64_t k = 0; k < gradient.count; k += STRIP_DEPTH) {
        const int depth = (int)LACE_MIN(STRIP_DEPTH, gradient.count - k);
        if (depth == STRIP_DEPTH)
            gather_rows(work->x, STRIP_DEPTH, x + k, stride, pairs.from, pairs.count, STRIP_DEPTH);
        else
            gather_rows(work->x, STRIP_DEPTH, x + k, stride, pairs.from, pairs.count, depth);
        multiply_panels(work, work->x,
                        (lace_rows){gradient.data + k * gradient.stride, gradient.stride, depth,
                                    gradient.columns});
    }
}

static void multiply_strip(const lace_outer_product *product, strip *work) {
    const bool copied = product->x_stride > STRIP_DEPTH && product->columns > 2 * LACE_LANES;
    for (int64_t pair = 0; pair < work->pairs.count; pair++)
        work->rows[pair] = copied ? pair * STRIP_DEPTH : work->pairs.from[pair] * product->x_stride;
    for (int32_t column = 0; column < product->columns; column += STRIP_COLUMNS) {
        lace_rows gradient = {product->sums + column, product->stride, product->depth,
                              LACE_MIN(STRIP_COLUMNS, product->columns - column)};
        gather_dy(work, product->dy + column, product->stride, gradient.columns);
        for (int32_t segment = 0; segment < product->segments; segment++) {
            const float *x = product->x + product->offsets[segment];
            if (copied)
                multiply_copied(work, x, product->x_stride, gradient);
            else
                multiply_panels(work, x, gradient);
            gradient.data += gradient.count * gradient.stride;
        }
    }
}

void LACE_SIMD(lace_multiply_outer)(const lace_outer_product *product) {
    const lace_pairs all = product->pairs;
    strip work;
    work.ahead = product->ahead;
    for (int64_t begin = 0; begin < all.count; begin += work.pairs.count) {
        const int64_t left = all.count - begin;
        work.pairs = (lace_pairs){all.to + begin, all.from + begin,
                                  left <= LONGEST_STRIP ? left : PAIRS_PER_STRIP};
        multiply_strip(product, &work);
    }
}
