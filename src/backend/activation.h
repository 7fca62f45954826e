/* The activation functions, one value at a time. */
#ifndef LACE_BACKEND_ACTIVATION_H
#define LACE_BACKEND_ACTIVATION_H

#include "base/portable.h"

#include <math.h>
#include <stdbool.h>

typedef enum lace_activation {
    LACE_IDENTITY,
    LACE_RELU,
    LACE_LEAKY_RELU,
    LACE_VERY_LEAKY_RELU,
    LACE_SIGMOID,
    LACE_TANH,
    LACE_SOFTSIGN,
    LACE_ABS,
    LACE_GAUSS,
    LACE_PRELU,
    LACE_SOFTMAX
} lace_activation;

/* Whether a kernel can apply it to each value as it writes it. */
LACE_INLINE bool lace_activation_fuses(lace_activation activation) {
    return activation <= LACE_GAUSS;
}

/* Whether its output gives its derivative, so that it can be fused in training too. */
LACE_INLINE bool lace_activation_fuses_backward(lace_activation activation) {
    return activation <= LACE_SOFTSIGN;
}

/* The slope below zero of the piecewise linear ones, LACE_VERY_LEAKY_RELU and those before. */
LACE_INLINE float lace_activation_leak(lace_activation activation) {
    switch (activation) {
    case LACE_RELU: return 0.0F;
    case LACE_LEAKY_RELU: return 0.01F;
    case LACE_VERY_LEAKY_RELU: return 0.333F;
    default: return 1.0F;
    }
}

/* For those that fuse. NaN stays NaN. */
LACE_INLINE float lace_activate(lace_activation activation, float x) {
    switch (activation) {
    case LACE_SIGMOID: return 1.0F / (1.0F + expf(-x));
    case LACE_TANH: return tanhf(x);
    case LACE_SOFTSIGN: return x / (1.0F + fabsf(x));
    case LACE_ABS: return fabsf(x);
    case LACE_GAUSS: return expf(-x * x);
    default: return x > 0.0F ? x : lace_activation_leak(activation) * x;
    }
}

/* The derivative at input x with output y. Only LACE_ABS and LACE_GAUSS read x. */
LACE_INLINE float lace_activation_slope(lace_activation activation, float x, float y) {
    switch (activation) {
    case LACE_SIGMOID: return y * (1.0F - y);
    case LACE_TANH: return 1.0F - y * y;
    case LACE_SOFTSIGN: return (1.0F - fabsf(y)) * (1.0F - fabsf(y));
    case LACE_ABS: return (float)((x > 0.0F) - (x < 0.0F));
    case LACE_GAUSS: return -2.0F * x * y;
    default: return y > 0.0F ? 1.0F : lace_activation_leak(activation);
    }
}

#endif
