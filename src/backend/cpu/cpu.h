/* The CPU back end has one table for each instruction set. */
#ifndef LACE_BACKEND_CPU_CPU_H
#define LACE_BACKEND_CPU_CPU_H

#include "backend/backend.h"

typedef struct lace_cpu_table {
    lace_backend backend; /* first, so that a device's back end leads here */
    const char *description;
} lace_cpu_table;

/* Overwrites the slots that an instruction set has kernels for. */
typedef void lace_cpu_installer(lace_cpu_table *table);

static inline const lace_cpu_table *lace_cpu_table_of(const lace_device *device) {
    return (const lace_cpu_table *)device->backend;
}

/* The threads worth waking for work that takes one of them about `cycles`. */
static inline int lace_cpu_threads(const lace_device *device, int64_t cycles) {
    enum { CYCLES_PER_THREAD = 20000 };
    return (int)LACE_MAX(1, LACE_MIN(device->threads, cycles / CYCLES_PER_THREAD));
}

#endif
