/* Encoding samples of a source, in parallel, into batches for one network. */
#ifndef LACE_DATA_BATCHER_H
#define LACE_DATA_BATCHER_H

#include "data/class_map.h"
#include "data/encoders/encoder.h"
#include "data/named.h"

/* If `input` has "channel_scale": "max", replaces that by the factors that bring each channel's
 * largest magnitude in the source to 1. Engines multiply features by such factors. */
lace_status lace_input_resolve_scale(json_t *input, const lace_encoder *encoder,
                                     const lace_source *source, int threads);

typedef struct lace_batcher lace_batcher;

/* Labels pass through `classes`; NULL keeps the source's numbers. The arguments must outlive the
 * batcher. */
lace_status lace_batcher_create(const lace_source *source, const lace_encoder *encoder,
                                const lace_class_map *classes, int threads, lace_batcher **batcher);
/* From now on its batches have these arrays as views. */
void lace_batcher_carry(lace_batcher *batcher, const lace_named_spec *specs, int32_t count);
void lace_batcher_free(lace_batcher *batcher);

typedef struct lace_batch_request {
    const int64_t *indices; /* in the source */
    int32_t count;
    const uint64_t *augment_keys; /* one for each sample, or NULL for plain samples */
} lace_batch_request;

/* The batcher owns the arrays, until its next fill. Each sample's rows are together. */
typedef struct lace_filled_batch {
    lace_batch batch;
    const int64_t *first_row; /* [samples + 1] */
    const int64_t *file_rows; /* [rows], each row's place in its file */
    int64_t dropped;          /* points that were not finite */
} lace_filled_batch;

lace_status lace_batcher_fill(lace_batcher *batcher, const lace_batch_request *request,
                              lace_filled_batch *filled);

#endif
