/* A list of strings with look-up by hash. Start from {0}. */
#ifndef LACE_BASE_NAMES_H
#define LACE_BASE_NAMES_H

#include "base/memory.h"

typedef struct lace_names {
    char **items;
    int32_t count;
    int64_t capacity;
    int32_t *slots;
    int64_t slot_count;
} lace_names;

/* The position of the name, or -1. */
int32_t lace_names_find(const lace_names *names, const char *name, size_t length);
/* Finds the name, adding a copy at the end if it is new. `position` may be NULL. */
lace_status lace_names_add(lace_names *names, const char *name, size_t length, int32_t *position);
void lace_names_free(lace_names *names);

#endif
