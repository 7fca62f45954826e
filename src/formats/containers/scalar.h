/* Binary numbers of any width and byte order, at any alignment. */
#ifndef LACE_FORMATS_CONTAINERS_SCALAR_H
#define LACE_FORMATS_CONTAINERS_SCALAR_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef enum lace_scalar_kind {
    LACE_SCALAR_UNSIGNED,
    LACE_SCALAR_SIGNED,
    LACE_SCALAR_FLOAT
} lace_scalar_kind;

typedef struct lace_scalar_type {
    lace_scalar_kind kind;
    int32_t bytes; /* 1, 2, 4 or 8; not 1 for a float */
    bool big_endian;
} lace_scalar_type;

bool lace_scalar_type_valid(lace_scalar_type type);
double lace_scalar_read(lace_scalar_type type, const void *at);

/* Little-endian numbers, which most formats use. */
static inline uint64_t lace_read_unsigned(const void *at, int bytes) {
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

static inline int64_t lace_read_signed(const void *at, int bytes) {
    const int unused = 64 - 8 * bytes;
    return (int64_t)(lace_read_unsigned(at, bytes) << unused) >> unused;
}

double lace_read_real(const void *at, int bytes);
void lace_write_unsigned(void *at, int bytes, uint64_t value);
void lace_write_double(void *at, double value);

/* Numbers of one type, evenly spaced in memory. */
typedef struct lace_column {
    const char *first;
    int64_t stride; /* in bytes */
    lace_scalar_type type;
} lace_column;

static inline double lace_column_at(const lace_column *column, int64_t row) {
    return lace_scalar_read(column->type, column->first + row * column->stride);
}

#endif
