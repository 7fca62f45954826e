/* Rising orders, for qsort and bsearch. */
#ifndef LACE_BASE_ORDER_H
#define LACE_BASE_ORDER_H

#include <stdint.h>

#define LACE_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static inline int lace_order_int32(const void *a, const void *b) {
    return LACE_COMPARE(*(const int32_t *)a, *(const int32_t *)b);
}

static inline int lace_order_double(const void *a, const void *b) {
    return LACE_COMPARE(*(const double *)a, *(const double *)b);
}

#endif
