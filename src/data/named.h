/* The arrays that a network reads by name, its further inputs and its losses' labels, on their way
 * from raw samples to the views of a batch. */
#ifndef LACE_DATA_NAMED_H
#define LACE_DATA_NAMED_H

#include "base/buffer.h"
#include "data/encoders/encoder.h"

typedef enum lace_named_use {
    LACE_NAMED_INPUT,
    LACE_NAMED_CLASSES,
    LACE_NAMED_TARGETS
} lace_named_use;

typedef struct lace_named_spec {
    const char *name; /* of an array, or of several with commas between */
    lace_row_kind rows;
    int32_t columns;
    lace_named_use use;
    int32_t class_count;
    const int32_t *ids; /* [class_count], where labels are these and not the classes' positions */
    bool only_scored;   /* so a class that the network lacks is no fault */
} lace_named_spec;

/* Finds one of a sample's arrays. A cloud's has a row for each point, whatever `rows` is. */
bool lace_named_find(const lace_raw *raw, lace_span name, lace_row_kind rows,
                     lace_raw_array *array);
/* How many columns the sample has under such a name as a spec's, or 0 if it lacks any. `whole` says
 * whether they are stored as whole numbers. */
int32_t lace_named_columns(const lace_raw *raw, const char *name, lace_row_kind rows, bool *whole);
/* Fails unless the sample has the spec's columns. */
lace_status lace_named_check(const lace_named_spec *spec, const lace_raw *raw);

/* Where one sample's part of an array waits. */
typedef struct lace_named_piece {
    const lace_buffer *store;
    int64_t first, rows;
    bool weighted;
} lace_named_piece;

/* Appends to `store` the values of the rows that the encoder kept. */
lace_status lace_named_take(const lace_named_spec *spec, const lace_raw *raw,
                            const lace_encoded *encoded, lace_buffer *store,
                            lace_named_piece *piece);
/* Joins the samples' pieces, and adds up to two views: of the values, and of their weights or their
 * sites' coordinates. */
lace_status lace_named_join(const lace_named_spec *spec, const lace_named_piece *pieces,
                            int32_t samples, int32_t dims, lace_pool *pool, lace_view *views,
                            int32_t *view_count);

#endif
