/* NumPy's archives of several arrays. The caller names the file in messages. */
#ifndef LACE_FORMATS_CONTAINERS_NPZ_H
#define LACE_FORMATS_CONTAINERS_NPZ_H

#include "formats/containers/npy.h"

typedef struct lace_npz_member {
    lace_span name; /* without ".npy" */
    lace_span archive;
    uint64_t index;
    int64_t size; /* unpacked */
} lace_npz_member;

typedef struct lace_npz {
    int32_t count;
    const lace_npz_member *members;
} lace_npz;

/* Whether this starts a zip archive whose first member is an NPY file. */
bool lace_npz_recognise(lace_span start);
static inline bool lace_numpy_recognise(lace_span start) {
    return lace_npy_recognise(start) || lace_npz_recognise(start);
}
/* Lists the arrays without unpacking any. */
lace_status lace_npz_parse(lace_span contents, lace_pool *pool, lace_npz *archive);
/* Matches in any case. NULL if there is none. */
const lace_npz_member *lace_npz_find(const lace_npz *archive, const char *name);
lace_status lace_npz_array(const lace_npz_member *member, lace_pool *pool, lace_npy_array *array);

#endif
