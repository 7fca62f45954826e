/* Vectors of LACE_LANES floats. Every C file of this folder is compiled once for each instruction
 * set, and sees that set's vectors here. C's operators work on them, lane by lane; a comparison
 * gives a lace_ivec of all ones or zeros. */
#ifndef LACE_BACKEND_CPU_SIMD_VECTOR_H
#define LACE_BACKEND_CPU_SIMD_VECTOR_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* For functions whose constant arguments must fold away, such as a tile's size. */
#define LACE_KERNEL static inline __attribute__((always_inline))
#define LACE_UNROLL _Pragma("GCC unroll 32")

/* Each of these defines LACE_SIMD(name), which makes an external name unique to the set, and:
 *   vec_splat(x)
 *   vec_fma(a, b, c)              a * b + c, rounded once where the processor can
 *   vec_max(a, b), vec_min(a, b)  b if either is NaN
 *   vec_sqrt(a)
 *   vec_nonzero_bits(a)           bit i is set unless lane i equals zero
 *   vec_zip(a, b, pair)           a[0], b[0], a[1], b[1] ... into two vectors
 *   vec_load_first(from, n)       0 <= n <= LACE_LANES floats, then zeros; touches no others
 *   vec_store_first(to, a, n) */
#if defined(LACE_ISA_AVX512)
#include "backend/cpu/simd/vector_avx512.h"
#elif defined(LACE_ISA_AVX2)
#include "backend/cpu/simd/vector_avx2.h"
#elif defined(LACE_ISA_NEON)
#include "backend/cpu/simd/vector_neon.h"
#else
#include "backend/cpu/simd/vector_generic.h"
#endif

typedef int32_t lace_ivec __attribute__((vector_size(sizeof(lace_vec))));
typedef uint32_t lace_uvec __attribute__((vector_size(sizeof(lace_vec))));

LACE_KERNEL lace_vec vec_zero(void) { return (lace_vec){0}; }

/* *sum += a * b, here and in the sum's own register. Left to itself, GCC reorders an unrolled loop
 * that fills the registers, and spills. */
LACE_KERNEL void vec_add_product(lace_vec *sum, lace_vec a, lace_vec b) {
#if defined(LACE_ISA_AVX2) || defined(LACE_ISA_AVX512)
    lace_vec total = *sum;
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(total) : "v"(a), "v"(b));
    *sum = total;
#else
    *sum = vec_fma(a, b, *sum);
#endif
}

/* Loads and stores need no alignment. */
LACE_KERNEL lace_vec vec_load(const float *from) {
    typedef float unaligned __attribute__((vector_size(sizeof(lace_vec)), aligned(4)));
    return *(const unaligned *)from;
}

LACE_KERNEL void vec_store(float *to, lace_vec a) {
    typedef float unaligned __attribute__((vector_size(sizeof(lace_vec)), aligned(4)));
    *(unaligned *)to = a;
}

/* For loops over a row: `left` floats remain, which may be more than a vector holds. */
LACE_KERNEL lace_vec vec_load_up_to(const float *from, int64_t left) {
    return left >= LACE_LANES ? vec_load(from) : vec_load_first(from, (int)left);
}

LACE_KERNEL void vec_store_up_to(float *to, lace_vec a, int64_t left) {
    if (left >= LACE_LANES)
        vec_store(to, a);
    else
        vec_store_first(to, a, (int)left);
}

/* Runs the statements for each vector of `count` floats, which begins at `at` and has `left` of
 * them. The whole vectors get a copy of their own, with no test for the end. */
#define LACE_EACH_VECTOR(count, ...)                                                               \
    do {                                                                                           \
        const int64_t all_floats = (count);                                                        \
        int64_t at = 0;                                                                            \
        for (const int64_t left = LACE_LANES; at + left <= all_floats; at += left) {               \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        const int64_t left = all_floats - at;                                                      \
        if (left > 0 && left < LACE_LANES) {                                                       \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
    } while (0)

/* Stores `a`, or with `accumulate` adds it to what is there. */
LACE_KERNEL void vec_put(float *to, lace_vec a, int64_t left, bool accumulate) {
    vec_store_up_to(to, accumulate ? a + vec_load_up_to(to, left) : a, left);
}

LACE_KERNEL lace_vec vec_select(lace_ivec mask, lace_vec yes, lace_vec no) {
    return (lace_vec)((mask & (lace_ivec)yes) | (~mask & (lace_ivec)no));
}

LACE_KERNEL lace_vec vec_abs(lace_vec a) { return (lace_vec)((lace_ivec)a & INT32_MAX); }

LACE_KERNEL lace_ivec vec_is_nan(lace_vec a) { return a != a; } // NOLINT(misc-redundant-expression)

/* All ones in the first `count` lanes. */
LACE_KERNEL lace_ivec vec_first_lanes(int64_t count) {
    lace_ivec lanes = {0};
    LACE_UNROLL for (int lane = 0; lane < LACE_LANES; lane++) lanes[lane] = lane;
    return lanes < (int32_t)(count < LACE_LANES ? count : LACE_LANES);
}

LACE_KERNEL lace_vec vec_gather(const float *from, const int32_t *index) {
    lace_vec a = {0};
    LACE_UNROLL for (int lane = 0; lane < LACE_LANES; lane++) a[lane] = from[index[lane]];
    return a;
}

/* Transposes LACE_LANES vectors. Each round of zips moves one bit of a row's number to the lane's.
 */
LACE_KERNEL void vec_transpose(lace_vec *rows) {
    LACE_UNROLL for (int round = 0; round < __builtin_ctz(LACE_LANES); round++) {
        lace_vec zipped[LACE_LANES];
        LACE_UNROLL for (int i = 0; i < LACE_LANES / 2; i++) {
            vec_zip(rows[i], rows[i + LACE_LANES / 2], &zipped[2 * i]);
        }
        LACE_UNROLL for (int i = 0; i < LACE_LANES; i++) rows[i] = zipped[i];
    }
}

/* Adds the lanes in a fixed order. */
LACE_KERNEL float vec_sum(lace_vec a) {
    float sum = a[0];
    LACE_UNROLL for (int lane = 1; lane < LACE_LANES; lane++) sum += a[lane];
    return sum;
}

#endif
