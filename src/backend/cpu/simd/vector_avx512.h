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

LACE_KERNEL unsigned vec_nonzero_bits(lace_vec a) {
    return _mm512_cmp_ps_mask(a, _mm512_setzero_ps(), _CMP_NEQ_UQ);
}

LACE_KERNEL void vec_zip(lace_vec a, lace_vec b, lace_vec *pair) {
    const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(LACE_LANES / 2));
    pair[0] = _mm512_permutex2var_ps(a, low, b);
    pair[1] = _mm512_permutex2var_ps(a, high, b);
}

LACE_KERNEL lace_vec vec_load_first(const float *from, int count) {
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
}

LACE_KERNEL void vec_store_first(float *to, lace_vec a, int count) {
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), a);
}

#endif
