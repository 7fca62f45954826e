/* NumPy's arrays: one in an NPY file, several in an NPZ. The caller names the file in messages. */
#ifndef LACE_FORMATS_CONTAINERS_NPY_H
#define LACE_FORMATS_CONTAINERS_NPY_H

#include "base/pool.h"
#include "base/text.h"
#include "formats/containers/scalar.h"

enum { LACE_NPY_MAX_RANK = 8, LACE_NPY_MAX_COLUMNS = 1 << 20 };

/* An array seen as a table: the first axis gives the rows (one, for rank 0), and the other axes,
 * in C order, and the numeric fields of a structured type give the columns. */
typedef struct lace_npy_array {
    int32_t rank;
    int64_t shape[LACE_NPY_MAX_RANK];
    int64_t rows;
    int32_t column_count;
    const lace_column *columns;
    const lace_span *names; /* each column's field; NULL unless the type is structured */
} lace_npy_array;

bool lace_npy_recognise(lace_span start);
/* The array points into `contents`, and into memory taken from `pool`. */
lace_status lace_npy_parse(lace_span contents, lace_pool *pool, lace_npy_array *array);

typedef struct lace_npz_member {
    lace_span name; /* without ".npy" */
    lace_span packed;
    int64_t size; /* unpacked */
    uint32_t checksum;
    bool deflated;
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
