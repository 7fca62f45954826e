/* A sample as its file holds it, in the named arrays that lace_data_sample gives. */
#ifndef LACE_DATA_RAW_ARRAYS_H
#define LACE_DATA_RAW_ARRAYS_H

#include "data/source.h"
#include "lacenet/model.h"

/* Start from {0}, and free `memory`. */
typedef struct lace_raw_arrays {
    lace_array *items;
    int32_t count;
    lace_raw raw;
    lace_pool memory;
} lace_raw_arrays;

/* The arrays last until the next call. */
lace_status lace_raw_arrays_read(lace_raw_arrays *list, const lace_source *source, int64_t index);

#endif
