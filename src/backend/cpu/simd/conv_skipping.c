/* Convolution's products for an x that is largely zeros, as after a ReLU. One row of sums stays in
 * registers and takes a row of weights for each value that is not zero. That needs a load for every
 * product, so the weights are cut into pieces that stay in the first cache. The terms come in the
 * same order as in conv_product.c. */
#include "backend/cpu/maps/arrays.h"
#include "backend/cpu/pass.h"
#include "backend/cpu/simd/products.h"

/* Eight sums keep the multipliers busy, and twelve leave a few registers. */
enum { NARROW = 8, WIDE = 12, PIECE_DEPTH = LACE_LANES > 8 ? 48 : 64, STRIP_PAIRS = 256 };
enum { AHEAD = 2, FEWEST_TO_SORT = 40 };

typedef struct pair {
    const float *x;
    float *sums;
    uint64_t present; /* a bit for each value of the piece that is not zero */
} pair;

LACE_KERNEL uint64_t find_present(const float *x, int64_t depth) {
    uint64_t present = 0;
    LACE_UNROLL for (int at = 0; at < PIECE_DEPTH; at += LACE_LANES) {
        if (at < depth)
            present |= (uint64_t)vec_nonzero_bits(vec_load_up_to(x + at, depth - at)) << at;
    }
    return present;
}

LACE_KERNEL void prefetch_span(const float *values, int count) {
    LACE_UNROLL for (int i = 0; i < count; i += LACE_LINE_FLOATS) __builtin_prefetch(values + i);
}

/* AHEAD more pairs must follow the last, to be prefetched. */
LACE_KERNEL void multiply_pairs(const pair *pairs, int64_t count, const float *weights,
                                int64_t next, int64_t column, int vectors, lace_lookahead *ahead) {
    const float *panels[WIDE / TILE_VECTORS];
    LACE_UNROLL for (int i = 0; i < vectors / TILE_VECTORS; i++) {
        panels[i] = weights + i * next;
        __asm__("" : "+r"(panels[i])); /* a register each, and no additions in the inner loop */
    }
    for (const pair *at = pairs, *end = pairs + count; at < end; at++) {
        const float *x = at->x;
        float *place = at->sums + column;
        lace_vec sums[WIDE];
        LACE_UNROLL for (int v = 0; v < vectors; v++) sums[v] = vec_load(place + v * LACE_LANES);
        prefetch_span(at[AHEAD].sums + column, vectors * LACE_LANES);
        prefetch_span(at[AHEAD].x, PIECE_DEPTH);
        lace_lookahead_step(ahead);
        for (uint64_t present = at->present; present; present &= present - 1) {
            const uint64_t k = (uint64_t)__builtin_ctzll(present);
            const lace_vec value = vec_splat(x[k]);
            LACE_UNROLL for (int v = 0; v < vectors; v++) {
                const float *row = panels[v / TILE_VECTORS] + k * PANEL;
                sums[v] = vec_fma(value, vec_load(row + v % TILE_VECTORS * LACE_LANES), sums[v]);
            }
        }
        LACE_UNROLL for (int v = 0; v < vectors; v++) vec_store(place + v * LACE_LANES, sums[v]);
    }
}

/* Puts pairs with equally many values together, so that the end of each one's loop is foreseen. */
static void sort_pairs(const pair *pairs, int64_t count, pair *sorted) {
    int64_t places[PIECE_DEPTH + 1] = {0};
    for (int64_t i = 0; i < count; i++) places[__builtin_popcountll(pairs[i].present)]++;
    lace_counts_to_places(places, PIECE_DEPTH + 1);
    for (int64_t i = 0; i < count; i++)
        sorted[places[__builtin_popcountll(pairs[i].present)]++] = pairs[i];
}

/* The vectors to take next, of so many columns; 0 if they are too few. */
static int vectors_to_take(int32_t columns) {
    const int vectors = columns / LACE_LANES;
    if (vectors < NARROW) return 0;
    return vectors >= WIDE && vectors % NARROW >= WIDE - NARROW ? WIDE : NARROW;
}

/* `skipped` rows of the weights come before the piece. */
static void multiply_piece(const lace_product *product, const pair *pairs, int64_t count,
                           int64_t skipped) {
    const lace_panels *panels = product->weights;
    const int64_t next = (int64_t)panels->taps * panels->words * PANEL;
    for (int32_t column = 0, vectors; column < product->columns; column += vectors * LACE_LANES) {
        const float *weights =
            lace_panel_at(panels, product->group, product->first + column, product->slot) +
            skipped * PANEL;
        vectors = vectors_to_take(product->columns - column);
        if (vectors == WIDE)
            multiply_pairs(pairs, count, weights, next, column, WIDE, product->ahead);
        else
            multiply_pairs(pairs, count, weights, next, column, NARROW, product->ahead);
    }
}

static void multiply_strip(const lace_product *product, lace_pairs some) {
    const lace_product p = *product;
    pair pairs[STRIP_PAIRS + AHEAD], sorted[STRIP_PAIRS + AHEAD];
    pair *ordered = some.count < FEWEST_TO_SORT ? pairs : sorted;
    for (int i = 0; i < AHEAD; i++) ordered[some.count + i] = (pair){p.x, p.sums};
    for (int64_t i = 0; i < some.count; i++) {
        pairs[i].sums = p.sums + (some.to[i] - p.first_row) * p.sums_stride;
        for (int32_t at = 0; p.shift && at < p.columns; at += LACE_LANES)
            vec_put(pairs[i].sums + at, vec_load(p.shift + at), LACE_LANES, true);
    }
    for (int64_t segment = 0; segment < p.segments; segment++) {
        for (int64_t k = 0; k < p.depth; k += PIECE_DEPTH) {
            const int64_t depth = LACE_MIN(PIECE_DEPTH, p.depth - k);
            for (int64_t i = 0; i < some.count; i++) {
                pairs[i].x = p.x + p.offsets[segment] + k + some.from[i] * p.x_stride;
                pairs[i].present = depth == PIECE_DEPTH ? find_present(pairs[i].x, PIECE_DEPTH)
                                                        : find_present(pairs[i].x, depth);
            }
            if (ordered == sorted) sort_pairs(pairs, some.count, sorted);
            multiply_piece(product, ordered, some.count, segment * p.depth + k);
        }
    }
}

/* Judges by a few rows from all over x. */
bool LACE_SIMD(lace_skipping_pays)(lace_matrix x, const lace_panels *weights) {
    enum { ROWS_TO_JUDGE = 32, FEWEST_DEEP = 24, MOST_PERCENT = LACE_LANES > 8 ? 60 : 70 };
    if (weights->depth < FEWEST_DEEP || !vectors_to_take(weights->padded)) return false;
    const int64_t rows = LACE_MIN(x.rows, ROWS_TO_JUDGE);
    int64_t present = 0;
    for (int64_t i = 0; i < rows; i++) {
        const float *row = lace_row_of(x, i * x.rows / rows);
        LACE_EACH_VECTOR(x.channels, {
            present += __builtin_popcount(vec_nonzero_bits(vec_load_up_to(row + at, left)));
        });
    }
    return 100 * present <= MOST_PERCENT * rows * x.channels;
}

void LACE_SIMD(lace_multiply_skipping)(const lace_product *product) {
    const lace_pairs all = product->pairs;
    lace_product part = *product;
    part.columns = 0;
    for (int vectors; (vectors = vectors_to_take(product->columns - part.columns));)
        part.columns += vectors * LACE_LANES;
    for (int64_t begin = 0; part.columns && begin < all.count; begin += STRIP_PAIRS) {
        multiply_strip(&part, (lace_pairs){all.to + begin, all.from + begin,
                                           LACE_MIN(all.count - begin, STRIP_PAIRS)});
    }
    if (part.columns == product->columns) return;
    part.first += part.columns;
    part.sums += part.columns;
    if (part.shift) part.shift += part.columns;
    part.columns = product->columns - part.columns;
    LACE_SIMD(lace_multiply_rows)(&part);
}
