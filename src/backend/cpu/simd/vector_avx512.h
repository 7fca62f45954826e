/* AVX-512: see vector.h. */
#ifndef LACE_BACKEND_CPU_SIMD_VECTOR_AVX512_H
#define LACE_BACKEND_CPU_SIMD_VECTOR_AVX512_H

#include <immintrin.h>

#define LACE_SIMD(name) name##_avx512
enum { LACE_LANES = 16, LACE_VECTOR_REGISTERS = 32 };
typedef float lace_vec __attribute__((vector_size(64)));

LACE_KERNEL lace_vec vec_splat(float x) { return _mm512_set1_ps(x); }
LACE_KERNEL lace_vec vec_max(lace_vec a, lace_vec b) { return _mm512_max_ps(a, b); }
LACE_KERNEL lace_vec vec_min(lace_vec a, lace_vec b) { return _mm512_min_ps(a, b); }
LACE_KERNEL lace_vec vec_sqrt(lace_vec a) { return _mm512_sqrt_ps(a); }

LACE_KERNEL lace_vec vec_fma(lace_vec a, lace_vec b, lace_vec c) {
    return _mm512_fmadd_ps(a, b, c);
}

LACE_KERNEL lace_vec vec_load_first(const float *from, int count) {
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
}

LACE_KERNEL void vec_store_first(float *to, lace_vec a, int count) {
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), a);
}

#endif
