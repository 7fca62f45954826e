/* Reading and writing the values of a lace_view, of any type and stride. */
#ifndef LACE_BACKEND_VIEW_H
#define LACE_BACKEND_VIEW_H

#include "base/portable.h"
#include "lacenet/session.h"

#include <math.h>
#include <string.h>

LACE_INLINE int64_t lace_type_bytes(lace_array_type type) {
    switch (type) {
    case LACE_ARRAY_FLOAT64: return 8;
    case LACE_ARRAY_FLOAT32:
    case LACE_ARRAY_INT32: return 4;
    case LACE_ARRAY_UINT8: return 1;
    default: return 2;
    }
}

LACE_INLINE int64_t lace_view_row_bytes(const lace_view *view) {
    return view->columns * lace_type_bytes(view->type);
}

LACE_INLINE int64_t lace_view_stride(const lace_view *view) {
    return view->stride ? view->stride : lace_view_row_bytes(view);
}

/* From the first value to the end of the last. */
LACE_INLINE int64_t lace_view_bytes(const lace_view *view) {
    return view->rows ? (view->rows - 1) * lace_view_stride(view) + lace_view_row_bytes(view) : 0;
}

LACE_INLINE void *lace_view_row(const lace_view *view, int64_t row) {
    return (char *)view->data + row * lace_view_stride(view);
}

LACE_INLINE float lace_float_of_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

LACE_INLINE uint32_t lace_bits_of_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

LACE_INLINE float lace_float_of_half(uint16_t half) {
#ifdef __CUDA_ARCH__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
    return value;
#else
    const uint32_t sign = (half & 0x8000U) << 16, rest = half & 0x7FFFU;
    if (rest >= 0x7C00U) return lace_float_of_bits(sign | 0x7F800000U | rest << 13);
    const float size = rest < 0x400U ? (float)rest * 0x1p-24F
                                     : lace_float_of_bits((rest << 13) + ((127U - 15U) << 23));
    return lace_float_of_bits(sign | lace_bits_of_float(size));
#endif
}

/* Drops the last `bits`, rounding to the nearest and a tie to even. */
LACE_INLINE uint32_t lace_round_off(uint32_t value, int bits) {
    return (value + (1U << (bits - 1)) - 1 + (value >> bits & 1U)) >> bits;
}

LACE_INLINE uint16_t lace_half_of_float(float value) {
    const uint32_t sign = lace_bits_of_float(value) >> 16 & 0x8000U;
    const float size = fabsf(value);
    if (!(size < 65520.0F)) return (uint16_t)(sign | (isnan(size) ? 0x7E00U : 0x7C00U));
    if (size < 0x1p-14F) return (uint16_t)(sign | (uint32_t)rintf(size * 0x1p24F));
    return (uint16_t)(sign | lace_round_off(lace_bits_of_float(size) - ((127U - 15U) << 23), 13));
}

LACE_INLINE uint16_t lace_bfloat_of_float(float value) {
    return (uint16_t)(isnan(value) ? 0x7FC0U : lace_round_off(lace_bits_of_float(value), 16));
}

/* Exact for every type. */
LACE_INLINE double lace_view_at(const lace_view *view, int64_t row, int64_t column) {
    const void *values = lace_view_row(view, row);
    switch (view->type) {
    case LACE_ARRAY_FLOAT32: return ((const float *)values)[column];
    case LACE_ARRAY_FLOAT64: return ((const double *)values)[column];
    case LACE_ARRAY_INT32: return ((const int32_t *)values)[column];
    case LACE_ARRAY_UINT8: return ((const uint8_t *)values)[column];
    case LACE_ARRAY_UINT16: return ((const uint16_t *)values)[column];
    case LACE_ARRAY_FLOAT16: return lace_float_of_half(((const uint16_t *)values)[column]);
    default: return lace_float_of_bits((uint32_t)((const uint16_t *)values)[column] << 16);
    }
}

/* For a view of floating point. */
LACE_INLINE void lace_view_put(const lace_view *view, int64_t row, int64_t column, float value) {
    void *values = lace_view_row(view, row);
    switch (view->type) {
    case LACE_ARRAY_FLOAT32: ((float *)values)[column] = value; break;
    case LACE_ARRAY_FLOAT64: ((double *)values)[column] = value; break;
    case LACE_ARRAY_FLOAT16: ((uint16_t *)values)[column] = lace_half_of_float(value); break;
    default: ((uint16_t *)values)[column] = lace_bfloat_of_float(value);
    }
}

#endif
