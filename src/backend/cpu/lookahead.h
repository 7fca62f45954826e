/* Fetches the next block's rows into cache while this block is multiplied. Gathers defeat the
 * processor's own prefetching, but rows are sorted, so the next block's pairs mostly read and write
 * the next stretch of each matrix. */
#ifndef LACE_BACKEND_CPU_LOOKAHEAD_H
#define LACE_BACKEND_CPU_LOOKAHEAD_H

#include "backend/cpu/table.h"

enum { LACE_MOST_STRETCHES = 3 };

/* Start from {0}. */
typedef struct lace_lookahead {
    const char *next, *end; /* of the stretch in hand */
    int32_t pace;           /* lines for each step */
    int32_t waiting;
    struct {
        const char *begin, *end;
    } stretches[LACE_MOST_STRETCHES];
    int64_t lines;
} lace_lookahead;

/* Adds the part of a matrix between two fractions of it, unless the matrix is absent or small. */
static inline void lace_lookahead_add(lace_lookahead *ahead, lace_matrix matrix, double begin,
                                      double end) {
    enum { STAYS_IN_CACHE = 1 << 18 };
    const double bytes = (double)matrix.rows * matrix.channels * sizeof(float);
    if (!matrix.data || bytes < STAYS_IN_CACHE || begin >= end) return;
    const int64_t first = (int64_t)(begin * bytes), last = (int64_t)(end * bytes);
    ahead->stretches[ahead->waiting].begin = (const char *)matrix.data + first;
    ahead->stretches[ahead->waiting++].end = (const char *)matrix.data + last;
    ahead->lines += (last - first) / LACE_CACHE_LINE;
}

/* Spreads what has been added over about so many steps. */
static inline void lace_lookahead_pace(lace_lookahead *ahead, double steps) {
    enum { FASTEST = 32 };
    if (ahead->lines)
        ahead->pace = (int32_t)LACE_MIN((double)ahead->lines / (steps + 1) + 1, FASTEST);
}

static inline void lace_lookahead_step(lace_lookahead *ahead) {
    const int64_t left = ahead->end - ahead->next;
    if (left > 0) {
        const int64_t bytes = LACE_MIN(left, (int64_t)ahead->pace * LACE_CACHE_LINE);
        for (int64_t at = 0; at < bytes; at += LACE_CACHE_LINE)
            __builtin_prefetch(ahead->next + at, 0, 2);
        ahead->next += bytes;
    } else if (ahead->waiting) {
        ahead->next = ahead->stretches[--ahead->waiting].begin;
        ahead->end = ahead->stretches[ahead->waiting].end;
    }
}

#endif
