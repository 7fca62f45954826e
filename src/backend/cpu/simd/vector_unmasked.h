/* Partial loads and stores for instruction sets without masks: see vector.h. */
#ifndef LACE_BACKEND_CPU_SIMD_VECTOR_UNMASKED_H
#define LACE_BACKEND_CPU_SIMD_VECTOR_UNMASKED_H

LACE_KERNEL lace_vec vec_load_first(const float *from, int count) {
    lace_vec a = {0};
    LACE_UNROLL for (int i = 0; i < LACE_LANES; i++) {
        if (i < count) a[i] = from[i];
    }
    return a;
}

LACE_KERNEL void vec_store_first(float *to, lace_vec a, int count) {
    LACE_UNROLL for (int i = 0; i < LACE_LANES; i++) {
        if (i < count) to[i] = a[i];
    }
}

LACE_KERNEL unsigned vec_nonzero_bits(lace_vec a) {
    unsigned bits = 0;
    LACE_UNROLL for (int i = 0; i < LACE_LANES; i++) bits |= (unsigned)(a[i] != 0.0F) << i;
    return bits;
}

#endif
