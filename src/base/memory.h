/* Host memory with checked sizes. Every allocation of the library passes through here. */
#ifndef LACE_BASE_MEMORY_H
#define LACE_BASE_MEMORY_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LACE_MIN(a, b) ((a) < (b) ? (a) : (b))
#define LACE_MAX(a, b) ((a) > (b) ? (a) : (b))
#define LACE_COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* These return NULL, with the message set, if the size is negative, overflows or is refused.
 * A count of 0 succeeds. */
void *lace_alloc(int64_t count, size_t item_bytes); /* zeroed */
void *lace_alloc_aligned(size_t bytes);             /* not zeroed, on a 256-byte boundary */
char *lace_copy_text(const char *text, size_t length);
void lace_free(void *memory);
/* For lace_alloc_aligned's, where the system should have the pages back at once. */
void lace_free_aligned(void *memory, size_t bytes);

/* Sets `pointer` to `count` zeroed items, or returns from the calling function. */
#define LACE_NEW(pointer, count)                                                                   \
    do {                                                                                           \
        (pointer) = (__typeof__(pointer))lace_alloc((count), sizeof *(pointer));                   \
        if (!(pointer)) return LACE_ERROR_MEMORY;                                                  \
    } while (0)

/* Grows the array that `*array_address` points to so that it holds `count` items, keeping its
 * contents, also on failure. New items are not zeroed. */
lace_status lace_reserve(void *array_address, int64_t *capacity, int64_t count, size_t item_bytes);
#define LACE_RESERVE(array, capacity, count)                                                       \
    LACE_TRY(lace_reserve(&(array), &(capacity), (count), sizeof *(array)))

/* Multiplies two sizes; false if either is negative or the product overflows. */
static inline bool lace_multiply(int64_t a, int64_t b, int64_t *product) {
    return a >= 0 && b >= 0 && !__builtin_mul_overflow(a, b, product);
}

static inline int64_t lace_divide_up(int64_t value, int64_t step) {
    return (value + step - 1) / step;
}

static inline int64_t lace_round_up(int64_t value, int64_t step) {
    return lace_divide_up(value, step) * step;
}

/* Copies a caller's struct, which begins with its size, over `ours`. NULL gives all zeros. */
lace_status lace_adopt_struct(void *ours, size_t bytes, const void *theirs, const char *name);

#endif
