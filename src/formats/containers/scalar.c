#include "formats/containers/scalar.h"

#include <math.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the host must be little-endian");

bool lace_scalar_type_valid(lace_scalar_type type) {
    if (type.bytes == 1) return type.kind != LACE_SCALAR_FLOAT;
    return type.bytes == 2 || type.bytes == 4 || type.bytes == 8;
}

uint64_t lace_read_unsigned(const void *at, int bytes) {
    uint64_t bits = 0;
    /* Copies of a constant size become single loads. */
    switch (bytes) {
    case 1: memcpy(&bits, at, 1); break;
    case 2: memcpy(&bits, at, 2); break;
    case 4: memcpy(&bits, at, 4); break;
    default: memcpy(&bits, at, 8); break;
    }
    return bits;
}

static int64_t signed_of(uint64_t bits, int bytes) {
    const int unused = 64 - 8 * bytes;
    return (int64_t)(bits << unused) >> unused;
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
    return type.kind == LACE_SCALAR_SIGNED ? (double)signed_of(bits, type.bytes) : (double)bits;
}

int64_t lace_read_signed(const void *at, int bytes) {
    return signed_of(lace_read_unsigned(at, bytes), bytes);
}

double lace_read_real(const void *at, int bytes) {
    return real_of(lace_read_unsigned(at, bytes), bytes);
}

void lace_write_unsigned(void *at, int bytes, uint64_t value) { memcpy(at, &value, (size_t)bytes); }

void lace_write_double(void *at, double value) { memcpy(at, &value, sizeof value); }
