/* fp16, bf16 and tf32 on the host, without help from the back ends being tested. */
#include "trial.h"

#include <string.h>

enum { F32_FRACTION = 23, F16_FRACTION = 10, BF16_FRACTION = 7 };
enum { F32_BIAS = 127, F16_BIAS = 15, F16_TOP_EXPONENT = 31, F16_SIGN = 0x8000, F16_NAN = 0x7E00 };
static const float smallest_normal_f16 = 0x1p-14F;

static uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

float round_to(lace_precision precision, float value) {
    if (precision == LACE_PRECISION_FP32 || isnan(value)) return value;
    if (precision == LACE_PRECISION_FP16 && fabsf(value) < smallest_normal_f16) return 0.0F;
    const int dropped =
        F32_FRACTION - (precision == LACE_PRECISION_BF16 ? BF16_FRACTION : F16_FRACTION);
    return float_of((bits_of(value) + (1U << (dropped - 1))) >> dropped << dropped);
}

static uint16_t encode_f16(float value) {
    if (isnan(value)) return F16_NAN;
    if (value == 0.0F) return 0;
    const uint32_t rebiased = bits_of(fabsf(value)) - ((F32_BIAS - F16_BIAS) << F32_FRACTION);
    return (uint16_t)((value < 0.0F ? F16_SIGN : 0) | rebiased >> (F32_FRACTION - F16_FRACTION));
}

static double decode_f16(uint16_t bits) {
    const int exponent = bits >> F16_FRACTION & F16_TOP_EXPONENT;
    const int fraction = bits & ((1 << F16_FRACTION) - 1);
    const double sign = bits & F16_SIGN ? -1.0 : 1.0;
    if (exponent == F16_TOP_EXPONENT) return fraction ? NAN : sign * INFINITY;
    if (exponent == 0) return sign * ldexp(fraction, 1 - F16_BIAS - F16_FRACTION);
    return sign * ldexp(fraction + (1 << F16_FRACTION), exponent - F16_BIAS - F16_FRACTION);
}

void encode_value(lace_dtype dtype, float value, void *array, int64_t index) {
    switch (dtype) {
    case LACE_F32: ((float *)array)[index] = value; break;
    case LACE_F16: ((uint16_t *)array)[index] = encode_f16(value); break;
    case LACE_BF16: ((uint16_t *)array)[index] = (uint16_t)(bits_of(value) >> 16); break;
    }
}

double decode_value(lace_dtype dtype, const void *array, int64_t index) {
    if (dtype == LACE_F32) return ((const float *)array)[index];
    const uint16_t bits = ((const uint16_t *)array)[index];
    return dtype == LACE_F16 ? decode_f16(bits) : float_of((uint32_t)bits << 16);
}
