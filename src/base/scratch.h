/* A file without a name, for data that outgrow memory. It vanishes with the process. */
#ifndef LACE_BASE_SCRATCH_H
#define LACE_BASE_SCRATCH_H

#include "base/buffer.h"

/* For the moment in which it has a name, it looks like a draft of this one. */
#define LACE_SCRATCH_NAME "lacenet-scratch"

/* Start from {0}. Several threads may read and write at once. */
typedef struct lace_scratch {
    lace_buffer folder; /* for messages; empty unless it is open */
    int file;
    int64_t size; /* that has been claimed */
} lace_scratch;

/* Makes it in the folder that has the file `beside` or, for NULL, in TMPDIR or else /var/tmp. */
lace_status lace_scratch_open(lace_scratch *scratch, const char *beside);
void lace_scratch_close(lace_scratch *scratch);

/* Gives the place of so many further bytes. One thread at a time. */
static inline int64_t lace_scratch_claim(lace_scratch *scratch, int64_t bytes) {
    return (scratch->size += bytes) - bytes;
}

lace_status lace_scratch_write(const lace_scratch *scratch, int64_t place, const void *bytes,
                               int64_t count);
lace_status lace_scratch_read(const lace_scratch *scratch, int64_t place, void *bytes,
                              int64_t count);

#endif
