/* Opening data and encoding its samples in one step, for tests. */
#ifndef TESTS_SUPPORT_SAMPLES_H
#define TESTS_SUPPORT_SAMPLES_H

#include "support/testing.h"

#include "data/batcher.h"
#include "datasets/open.h"

/* What these give stays valid until the next call of the same function. */

/* Opens the test half of a data set, with `input` as a network's section (or NULL). */
lace_status try_open(const char *path, const char *input);
const lace_source *open_samples(const char *path, const char *input);
const lace_source *open_training_half(const char *path);
/* The latest warning since a source was opened, or "". */
const char *last_warning(void);
lace_status try_get(const lace_source *source, int64_t index, lace_raw *raw);
lace_raw get_sample(const lace_source *source, int64_t index);
const char *class_of(const lace_source *source, int64_t index);

typedef struct encoding {
    const char *input; /* JSON */
    lace_field field;
    bool simplex;
    uint64_t augment_key; /* 0 for the plain sample */
} encoding;

lace_status try_encode(const lace_raw *raw, encoding how, lace_batch *batch);
lace_batch encode_raw(const lace_raw *raw, encoding how);
/* The features at a site of a batch with one sample, or NULL. */
const float *site_features(const lace_batch *batch, const int32_t *site);

#define assert_near(value, expected, tolerance)                                                    \
    do {                                                                                           \
        const double gap_ = (double)(value) - (expected);                                          \
        if (!(gap_ <= (tolerance) && -gap_ <= (tolerance)))                                        \
            fail_msg("%s is %g, not %g", #value, (double)(value), (double)(expected));             \
    } while (0)

#endif
