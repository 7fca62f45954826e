/* The exponential and the activations of backend/activation.h, a vector at a time. */
#ifndef LACE_BACKEND_CPU_SIMD_VECTOR_MATH_H
#define LACE_BACKEND_CPU_SIMD_VECTOR_MATH_H

#include "backend/activation.h"
#include "backend/cpu/simd/vector.h"

/* Splits e^x into 2^*power * (1 + result), by Taylor's series on what is left of x after taking
 * out a multiple of ln 2. |x| must be below a few thousand. */
LACE_KERNEL lace_vec vec_exp_split(lace_vec x, lace_ivec *power) {
    const lace_vec rounder = vec_splat(0x1.8p23F); /* adding it leaves an integer in the low bits */
    const float log2_e = 0x1.715476p0F;
    const float ln2_high = 0x1.62e4p-1F; /* short, so that its multiples are exact */
    const float ln2_low = 0x1.7f7d1cp-20F;
    const lace_vec shifted = vec_fma(x, vec_splat(log2_e), rounder);
    const lace_vec whole = shifted - rounder;
    *power = (lace_ivec)shifted - (lace_ivec)rounder;
    const lace_vec r = vec_fma(whole, vec_splat(-ln2_low), vec_fma(whole, vec_splat(-ln2_high), x));
    lace_vec series = vec_fma(r, vec_splat(1.0F / 5040), vec_splat(1.0F / 720));
    series = vec_fma(r, series, vec_splat(1.0F / 120));
    series = vec_fma(r, series, vec_splat(1.0F / 24));
    series = vec_fma(r, series, vec_splat(1.0F / 6));
    series = vec_fma(r, series, vec_splat(1.0F / 2));
    return vec_fma(r * r, series, r);
}

LACE_KERNEL lace_vec vec_power_of_two(lace_ivec power) {
    enum { EXPONENT_BIAS = 127, FRACTION_BITS = 23 };
    return (lace_vec)(((lace_uvec)power + EXPONENT_BIAS) << FRACTION_BITS);
}

/* Within 2 units in the last place. Results too small to be normal are 0. NaN stays NaN. */
LACE_KERNEL lace_vec vec_exp(lace_vec x) {
    const lace_vec lowest = vec_splat(-86.5F);
    const lace_vec overflows = vec_splat(89.0F);
    lace_ivec power;
    const lace_vec fraction = vec_exp_split(vec_min(overflows, vec_max(lowest, x)), &power);
    const lace_vec two = vec_splat(2.0F); /* taken out of the power, since 2^128 is no float */
    return vec_select(x < lowest, vec_zero(),
                      vec_fma(fraction, two, two) * vec_power_of_two(power - 1));
}

/* As (e^2x - 1) / (e^2x + 1), with the numerator formed so that it stays exact near zero. */
LACE_KERNEL lace_vec vec_tanh(lace_vec x) {
    const lace_vec saturated = vec_splat(20.0F);
    lace_ivec power;
    const lace_vec fraction = vec_exp_split(vec_min(saturated, 2.0F * vec_abs(x)), &power);
    const lace_vec scale = vec_power_of_two(power);
    const lace_vec less_one = vec_fma(scale, fraction, scale - 1.0F);
    return (lace_vec)((lace_ivec)(less_one / (less_one + 2.0F)) | ((lace_ivec)x & INT32_MIN));
}

/* Those after LACE_GAUSS, out of line so that they do not swell every loop. */
lace_vec LACE_SIMD(lace_activate_smoothly)(lace_activation activation, lace_vec x);
lace_vec LACE_SIMD(lace_smooth_slope)(lace_activation activation, lace_vec x, lace_vec y);

LACE_KERNEL lace_vec vec_activate(lace_activation activation, lace_vec x) {
    switch (activation) {
    case LACE_IDENTITY: return x;
    case LACE_RELU: return vec_max(vec_zero(), x);
    case LACE_SIGMOID: return 1.0F / (1.0F + vec_exp(-x));
    case LACE_TANH: return vec_tanh(x);
    case LACE_SOFTSIGN: return x / (1.0F + vec_abs(x));
    case LACE_ABS: return vec_abs(x);
    case LACE_GAUSS: return vec_exp(-x * x);
    case LACE_GELU:
    case LACE_SILU:
    case LACE_ELU:
    case LACE_RELU6:
    case LACE_EXP: return LACE_SIMD(lace_activate_smoothly)(activation, x);
    default: return vec_max(lace_activation_leak(activation) * x, x);
    }
}

LACE_KERNEL lace_vec vec_activation_slope(lace_activation activation, lace_vec x, lace_vec y) {
    const lace_vec one = vec_splat(1.0F);
    switch (activation) {
    case LACE_SIGMOID: return y * (1.0F - y);
    case LACE_TANH: return 1.0F - y * y;
    case LACE_SOFTSIGN: return (1.0F - vec_abs(y)) * (1.0F - vec_abs(y));
    case LACE_ABS: return vec_select(x > 0.0F, one, vec_select(x < 0.0F, -one, vec_zero()));
    case LACE_GAUSS: return -2.0F * x * y;
    default: return vec_select(y > 0.0F, one, vec_splat(lace_activation_leak(activation)));
    }
}

#endif
