#include "formats/models/checksum.h"

#include <pthread.h>

enum { SLICES = 8 };

/* What a byte adds to the remainder when so many others follow it. */
static uint32_t remainders[SLICES][256];

static void fill_remainders(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t remainder = byte;
        for (int slice = 0; slice < SLICES; slice++) {
            for (int bit = 0; bit < 8; bit++)
                remainder = remainder >> 1 ^ (remainder & 1 ? 0xEDB88320U : 0);
            remainders[slice][byte] = remainder;
        }
    }
}

uint32_t lace_crc32(uint32_t crc, const void *bytes, size_t count) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, fill_remainders);
    const unsigned char *next = bytes;
    crc = ~crc;
    for (; count >= SLICES; count -= SLICES, next += SLICES) {
        uint32_t sum = 0;
#pragma GCC unroll 8
        for (int i = 0; i < SLICES; i++)
            sum ^= remainders[SLICES - 1 - i][(next[i] ^ (i < 4 ? crc >> 8 * i : 0)) & 0xFF];
        crc = sum;
    }
    for (; count; count--) crc = crc >> 8 ^ remainders[0][(crc ^ *next++) & 0xFF];
    return ~crc;
}
