#include "formats/containers/scalar.h"

#include <math.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the host must be little-endian");

bool lace_scalar_type_valid(lace_scalar_type type) {
    if (type.bytes == 1) return type.kind != LACE_SCALAR_FLOAT;
    return type.bytes == 2 || type.bytes == 4 || type.bytes == 8;
}

/* IEEE binary16: a sign, 5 bits of exponent biased by 15, and 10 of fraction. */
static double half_of(uint64_t bits) {
    const int exponent = (int)(bits >> 10) & 0x1F, fraction = (int)bits & 0x3FF;
    double magnitude = ldexp(0x400 + fraction, exponent - 25);
    if (exponent == 0) magnitude = ldexp(fraction, -24);
    if (exponent == 0x1F) magnitude = fraction ? NAN : INFINITY;
    return bits & 0x8000 ? -magnitude : magnitude;
}

static double real_of(uint64_t bits, int bytes) {
    if (bytes == 2) return half_of(bits);
    if (bytes == 4) {
        float single;
        memcpy(&single, &bits, sizeof single);
        return single;
    }
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

double lace_scalar_read(lace_scalar_type type, const void *at) {
    uint64_t bits = lace_read_unsigned(at, type.bytes);
    if (type.big_endian) bits = __builtin_bswap64(bits) >> (64 - 8 * type.bytes);
    if (type.kind == LACE_SCALAR_FLOAT) return real_of(bits, type.bytes);
    return type.kind == LACE_SCALAR_SIGNED ? (double)lace_read_signed(&bits, type.bytes)
                                           : (double)bits;
}

double lace_read_real(const void *at, int bytes) {
    return real_of(lace_read_unsigned(at, bytes), bytes);
}

void lace_write_unsigned(void *at, int bytes, uint64_t value) { memcpy(at, &value, (size_t)bytes); }

void lace_write_double(void *at, double value) { memcpy(at, &value, sizeof value); }
