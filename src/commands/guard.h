/* What a command may not replace unless it is told to overwrite. */
#ifndef LACE_COMMANDS_GUARD_H
#define LACE_COMMANDS_GUARD_H

#include "base/memory.h"

/* Set the first group of members and zero the rest. Any of the paths may be NULL. */
typedef struct lace_guard {
    bool overwrite;
    const char *data[2];   /* files or folders, which may have label files beside them */
    const char *others[3]; /* networks, models and hierarchies */

    struct lace_guarded_file *files; /* listed when first needed */
    int64_t count, capacity;
} lace_guard;

/* Fails if `path`, however it is spelt or linked, is one of the inputs, holds their labels, or
 * holds a model. It may be NULL. */
lace_status lace_guard_output(lace_guard *guard, const char *path);
void lace_guard_free(lace_guard *guard);

#endif
