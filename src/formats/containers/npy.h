/* NumPy's arrays, one to an NPY file. The caller names the file in messages. */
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

#endif
