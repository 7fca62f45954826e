/* The CRC-32 of zlib and PNG. The inference-only build checks model files too, and has no zlib. */
#ifndef LACE_FORMATS_MODELS_CHECKSUM_H
#define LACE_FORMATS_MODELS_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>

/* Continues `crc`, which starts at 0. */
uint32_t lace_crc32(uint32_t crc, const void *bytes, size_t count);

#endif
