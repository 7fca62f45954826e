/* NEON on 64-bit Arm: see vector.h. */
#ifndef LACE_BACKEND_CPU_SIMD_VECTOR_NEON_H
#define LACE_BACKEND_CPU_SIMD_VECTOR_NEON_H

#include <arm_neon.h>

#define LACE_SIMD(name) name##_neon
enum { LACE_LANES = 4, LACE_VECTOR_REGISTERS = 32 };
typedef float32x4_t lace_vec;

LACE_KERNEL lace_vec vec_splat(float x) { return vdupq_n_f32(x); }
LACE_KERNEL lace_vec vec_fma(lace_vec a, lace_vec b, lace_vec c) { return vfmaq_f32(c, a, b); }
LACE_KERNEL lace_vec vec_max(lace_vec a, lace_vec b) { return vbslq_f32(vcgtq_f32(a, b), a, b); }
LACE_KERNEL lace_vec vec_min(lace_vec a, lace_vec b) { return vbslq_f32(vcltq_f32(a, b), a, b); }
LACE_KERNEL lace_vec vec_sqrt(lace_vec a) { return vsqrtq_f32(a); }

LACE_KERNEL void vec_zip(lace_vec a, lace_vec b, lace_vec *pair) {
    pair[0] = vzip1q_f32(a, b);
    pair[1] = vzip2q_f32(a, b);
}

#include "backend/cpu/simd/vector_unmasked.h"

#endif
