#include "base/budget.h"

static const double MEBIBYTE = 1 << 20;

/* The builtins, since CUDA C++ includes the struct and has no _Atomic. */
lace_status lace_budget_take(lace_budget *budget, size_t bytes) {
    if (!budget) return LACE_OK;
    size_t held = lace_budget_held(budget);
    do {
        if (budget->limit && bytes > budget->limit - held)
            return LACE_FAIL(LACE_ERROR_MEMORY,
                             "the memory limit of %.1f MiB is too low: %.1f are held, and %.1f "
                             "more are needed",
                             (double)budget->limit / MEBIBYTE, (double)held / MEBIBYTE,
                             (double)bytes / MEBIBYTE);
    } while (!__atomic_compare_exchange_n(&budget->held, &held, held + bytes, true,
                                          __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    return LACE_OK;
}

void lace_budget_give(lace_budget *budget, size_t bytes) {
    if (budget) __atomic_fetch_sub(&budget->held, bytes, __ATOMIC_RELAXED);
}

size_t lace_budget_held(const lace_budget *budget) {
    return budget ? __atomic_load_n(&budget->held, __ATOMIC_RELAXED) : 0;
}
