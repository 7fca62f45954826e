/* AVX2 with FMA: see vector.h. */
#ifndef LACE_BACKEND_CPU_SIMD_VECTOR_AVX2_H
#define LACE_BACKEND_CPU_SIMD_VECTOR_AVX2_H

#include <immintrin.h>

#define LACE_SIMD(name) name##_avx2
enum { LACE_LANES = 8, LACE_VECTOR_REGISTERS = 16 };
typedef float lace_vec __attribute__((vector_size(32)));

LACE_KERNEL lace_vec vec_splat(float x) { return _mm256_set1_ps(x); }
LACE_KERNEL lace_vec vec_max(lace_vec a, lace_vec b) { return _mm256_max_ps(a, b); }
LACE_KERNEL lace_vec vec_min(lace_vec a, lace_vec b) { return _mm256_min_ps(a, b); }
LACE_KERNEL lace_vec vec_sqrt(lace_vec a) { return _mm256_sqrt_ps(a); }

LACE_KERNEL lace_vec vec_fma(lace_vec a, lace_vec b, lace_vec c) {
    return _mm256_fmadd_ps(a, b, c);
}

LACE_KERNEL unsigned vec_nonzero_bits(lace_vec a) {
    return (unsigned)_mm256_movemask_ps(_mm256_cmp_ps(a, _mm256_setzero_ps(), _CMP_NEQ_UQ));
}

LACE_KERNEL void vec_zip(lace_vec a, lace_vec b, lace_vec *pair) {
    const __m256 low = _mm256_unpacklo_ps(a, b), high = _mm256_unpackhi_ps(a, b);
    pair[0] = _mm256_insertf128_ps(low, _mm256_castps256_ps128(high), 1);
    pair[1] = _mm256_permute2f128_ps(low, high, 0x31); /* the upper half of each */
}

LACE_KERNEL lace_vec vec_load_first(const float *from, int count) {
    const __m256i lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    return _mm256_maskload_ps(from, _mm256_cmpgt_epi32(_mm256_set1_epi32(count), lanes));
}

/* In pieces, because AMD's masked stores are slow. */
LACE_KERNEL void vec_store_first(float *to, lace_vec a, int count) {
    if (count == LACE_LANES) {
        _mm256_storeu_ps(to, a);
        return;
    }
    __m128 rest = _mm256_castps256_ps128(a);
    if (count & 4) {
        _mm_storeu_ps(to, rest);
        rest = _mm256_extractf128_ps(a, 1);
        to += 4;
    }
    if (count & 2) {
        _mm_storeu_si64(to, _mm_castps_si128(rest));
        rest = _mm_movehl_ps(rest, rest);
        to += 2;
    }
    if (count & 1) _mm_store_ss(to, rest);
}

#endif
