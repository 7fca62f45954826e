/* Operations on runs of floats that several kernels share. */
#ifndef LACE_BACKEND_CPU_SIMD_SPANS_H
#define LACE_BACKEND_CPU_SIMD_SPANS_H

#include "backend/cpu/pass.h"
#include "backend/cpu/simd/products.h"
#include "backend/cpu/simd/vector_math.h"

LACE_KERNEL void put_span(float *to, const float *from, int64_t count, bool accumulate) {
    LACE_EACH_VECTOR(count, vec_put(to + at, vec_load_up_to(from + at, left), left, accumulate));
}

LACE_KERNEL void zero_span(float *to, int64_t count) {
    LACE_EACH_VECTOR(count, vec_store_up_to(to + at, vec_zero(), left));
}

/* to = factor * from. */
LACE_KERNEL void scale_span(float *to, const float *from, int64_t count, float factor) {
    LACE_EACH_VECTOR(count,
                     vec_store_up_to(to + at, factor * vec_load_up_to(from + at, left), left));
}

/* y = activation(a + b), for one that fuses. `b` may be NULL. */
static inline void activate_span(const float *a, const float *b, int64_t count,
                                 lace_activation activation, float *y) {
    LACE_SIMD(lace_conv_rows).finish((lace_rows){y, 0, 1, (int32_t)count}, a, 0, b, activation);
}

/* The largest value that is not NaN. */
LACE_KERNEL float largest_of(const float *x, int64_t count) {
    lace_vec best = vec_splat(-INFINITY);
    LACE_EACH_VECTOR(count, {
        best = vec_max(vec_select(vec_first_lanes(left), vec_load_up_to(x + at, left), best), best);
    });
    float largest = best[0];
    LACE_UNROLL for (int lane = 1; lane < LACE_LANES; lane++) largest =
        LACE_MAX(best[lane], largest);
    return largest;
}

/* Gives the sum of exp(x - largest), and writes its terms unless `y` is NULL. */
LACE_KERNEL double exponentiate(const float *x, int64_t count, float largest, float *y) {
    enum { STRIP = 64 * LACE_LANES }; /* a float would lose the small terms of a longer sum */
    double total = 0.0;
    for (int64_t first = 0; first < count; first += STRIP) {
        lace_vec sum = vec_zero();
        LACE_EACH_VECTOR(LACE_MIN(STRIP, count - first), {
            const lace_vec terms = vec_exp(vec_load_up_to(x + first + at, left) - largest);
            sum += vec_select(vec_first_lanes(left), terms, vec_zero());
            if (y) vec_store_up_to(y + first + at, terms, left);
        });
        total += vec_sum(sum);
    }
    return total;
}

/* Adds to `sums` many rows, or those that `index` lists, in short sums that keep their accuracy. */
static inline void add_up_many(lace_rows rows, const int32_t *index, float *sums) {
    enum { STRIP = 256 };
    for (int64_t first = 0; first < rows.count; first += STRIP)
        LACE_SIMD(lace_conv_rows)
            .add_up((lace_rows){rows.data + (index ? 0 : first * rows.stride), rows.stride,
                                LACE_MIN(STRIP, rows.count - first), rows.columns},
                    index ? index + first : NULL, sums);
}

/* Transposes up to LACE_LANES rows, of which NULL ones are zeros: to[c * stride + i] = rows[i][c].
 */
LACE_KERNEL void rows_to_columns(float *const *rows, int64_t count, int64_t channels, float *to,
                                 int64_t stride) {
    LACE_EACH_VECTOR(channels, {
        lace_vec square[LACE_LANES];
        LACE_UNROLL for (int i = 0; i < LACE_LANES; i++) {
            square[i] = i < count && rows[i] ? vec_load_up_to(rows[i] + at, left) : vec_zero();
        }
        vec_transpose(square);
        LACE_UNROLL for (int c = 0; c < LACE_LANES; c++) {
            if (c < left) vec_store_up_to(to + (at + c) * stride, square[c], count);
        }
    });
}

/* The other way. NULL rows are left out, and the row `summed` is added to each time it is listed.
 */
LACE_KERNEL void columns_to_rows(const float *from, int64_t stride, int64_t channels,
                                 float *const *rows, int64_t count, const float *summed) {
    LACE_EACH_VECTOR(channels, {
        lace_vec square[LACE_LANES];
        LACE_UNROLL for (int c = 0; c < LACE_LANES; c++) {
            square[c] = c < left ? vec_load_up_to(from + (at + c) * stride, count) : vec_zero();
        }
        vec_transpose(square);
        LACE_UNROLL for (int i = 0; i < LACE_LANES; i++) {
            if (i < count && rows[i]) vec_put(rows[i] + at, square[i], left, rows[i] == summed);
        }
    });
}

LACE_KERNEL lace_vec splat_row(int32_t row) { return (lace_vec)((lace_ivec){0} + row); }

/* Where `value` is larger or is the first NaN, it becomes the best and `name` the chosen. */
LACE_KERNEL void keep_larger(lace_vec value, int32_t name, lace_vec *best, lace_vec *chosen) {
    const lace_ivec stays = (value <= *best) | vec_is_nan(*best);
    *best = vec_select(stays, *best, value);
    if (chosen) *chosen = vec_select(stays, *chosen, splat_row(name));
}

/* The maximum of `count` rows of x: those that `rows` lists, or else those from `first` on. Unless
 * `choices` is NULL it gets the row that gave each, or -1. Choices are moved as the bits of floats,
 * which no load or store changes. */
LACE_KERNEL void take_maximum(const float *x, int64_t channels, const int32_t *rows, int32_t first,
                              int64_t count, float *y, int32_t *choices) {
    if (rows && count) first = rows[0];
    LACE_EACH_VECTOR(channels, {
        lace_vec best = count ? vec_load_up_to(x + first * channels + at, left) : vec_zero();
        lace_vec chosen = splat_row(count ? first : -1);
        for (int32_t i = 1; i < count; i++) {
            const int32_t row = rows ? rows[i] : first + i;
            keep_larger(vec_load_up_to(x + row * channels + at, left), row, &best,
                        choices ? &chosen : NULL);
        }
        vec_store_up_to(y + at, best, left);
        if (choices) vec_store_up_to((float *)choices + at, chosen, left);
    });
}

/* Gives row `row` of a pool's input its part of dy: all of it where `choices` name that row, or
 * without them `share` of it. */
LACE_KERNEL void pass_pooled(float *dx, const float *dy, int64_t channels, const int32_t *choices,
                             int32_t row, float share, bool accumulate) {
    LACE_EACH_VECTOR(channels, {
        lace_vec given = vec_load_up_to(dy + at, left);
        if (choices) {
            const lace_ivec chosen = (lace_ivec)vec_load_up_to((const float *)choices + at, left);
            given = (lace_vec)((lace_ivec)given & (chosen == row));
        } else {
            given *= share;
        }
        vec_put(dx + at, given, left, accumulate);
    });
}

#endif
