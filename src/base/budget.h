/* A limit on the bytes that several owners hold together. Any thread may take and give. */
#ifndef LACE_BASE_BUDGET_H
#define LACE_BASE_BUDGET_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>

/* Start from {limit}; 0 is no limit. */
typedef struct lace_budget {
    size_t limit, held;
} lace_budget;

/* These ignore a NULL budget. */
lace_status lace_budget_take(lace_budget *budget, size_t bytes);
void lace_budget_give(lace_budget *budget, size_t bytes);
size_t lace_budget_held(const lace_budget *budget);

static inline bool lace_budget_is_limited(const lace_budget *budget) {
    return budget && budget->limit;
}

#endif
