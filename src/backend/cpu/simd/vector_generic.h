/* Whatever the compiler makes of four floats on any processor: see vector.h. */
#ifndef LACE_BACKEND_CPU_SIMD_VECTOR_GENERIC_H
#define LACE_BACKEND_CPU_SIMD_VECTOR_GENERIC_H

#include <math.h>

#define LACE_SIMD(name) name##_generic
enum { LACE_LANES = 4, LACE_VECTOR_REGISTERS = 16 };
typedef float lace_vec __attribute__((vector_size(16)));

LACE_KERNEL lace_vec vec_splat(float x) { return (lace_vec){x, x, x, x}; }
LACE_KERNEL lace_vec vec_fma(lace_vec a, lace_vec b, lace_vec c) { return a * b + c; }

LACE_KERNEL lace_vec vec_max(lace_vec a, lace_vec b) {
    LACE_UNROLL for (int i = 0; i < LACE_LANES; i++) a[i] = a[i] > b[i] ? a[i] : b[i];
    return a;
}

LACE_KERNEL lace_vec vec_min(lace_vec a, lace_vec b) {
    LACE_UNROLL for (int i = 0; i < LACE_LANES; i++) a[i] = a[i] < b[i] ? a[i] : b[i];
    return a;
}

LACE_KERNEL lace_vec vec_sqrt(lace_vec a) {
    LACE_UNROLL for (int i = 0; i < LACE_LANES; i++) a[i] = sqrtf(a[i]);
    return a;
}

LACE_KERNEL void vec_zip(lace_vec a, lace_vec b, lace_vec *pair) {
    pair[0] = (lace_vec){a[0], b[0], a[1], b[1]};
    pair[1] = (lace_vec){a[2], b[2], a[3], b[3]};
}

#include "backend/cpu/simd/vector_unmasked.h"

#endif
