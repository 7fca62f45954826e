#include "support/samples.h"

#include "data/settle.h"

#include <stdio.h>

static lace_source *opened;
static char warning[LACE_MESSAGE_BYTES];

static void keep_warning(void *context, const char *message) {
    (void)context;
    (void)snprintf(warning, sizeof warning, "%s", message);
}

const char *last_warning(void) { return warning; }

static json_t *parse_input(const char *text) {
    json_t *input = NULL;
    if (text) assert_ok(lace_json_parse(text, strlen(text), &input));
    return input;
}

static lace_status open_half(const char *path, const char *text, bool training) {
    lace_source_free(opened);
    warning[0] = '\0';
    json_t *input = parse_input(text);
    const lace_open_options options = {
        .training = training, .input = input, .warnings = {keep_warning}};
    const lace_status status = lace_source_open(path, &options, &opened);
    json_decref(input);
    return status;
}

lace_status try_open(const char *path, const char *input) { return open_half(path, input, false); }

const lace_source *open_samples(const char *path, const char *input) {
    assert_ok(open_half(path, input, false));
    return opened;
}

const lace_source *open_training_half(const char *path) {
    assert_ok(open_half(path, NULL, true));
    return opened;
}

lace_status try_get(const lace_source *source, int64_t index, lace_raw *raw) {
    static lace_pool scratch;
    lace_pool_reset(&scratch);
    return source->get(source, index, &scratch, raw);
}

lace_raw get_sample(const lace_source *source, int64_t index) {
    lace_raw raw = {0};
    assert_ok(try_get(source, index, &raw));
    return raw;
}

const char *class_of(const lace_source *source, int64_t index) {
    const int32_t label = get_sample(source, index).label;
    return label < 0 ? "" : source->classes.items[label];
}

static lace_status get_own(const lace_source *source, int64_t index, lace_pool *scratch,
                           lace_raw *raw) {
    (void)index, (void)scratch;
    *raw = *(const lace_raw *)source->own;
    return LACE_OK;
}

lace_status try_encode(const lace_raw *raw, encoding how, lace_batch *batch) {
    static lace_source source;
    static json_t *input;
    static lace_encoder *encoder;
    static lace_batcher *batcher;
    lace_batcher_free(batcher);
    lace_encoder_free(encoder);
    json_decref(input);
    batcher = NULL;
    encoder = NULL;
    source = (lace_source){
        .path = "memory", .kind = raw->kind, .count = 1, .get = get_own, .own = (void *)raw};
    input = parse_input(how.input);
    if (!input) input = json_object();
    json_t *network = json_pack("{sO}", "input", input);
    const lace_status settled = lace_input_settle(network, &source, 1);
    json_decref(network);
    LACE_TRY(settled);
    LACE_TRY(lace_encoder_create(input, &how.field, how.simplex, &source, &encoder));
    LACE_TRY(lace_input_resolve_scale(input, encoder, &source, 1));
    LACE_TRY(lace_batcher_create(&source, encoder, NULL, 1, &batcher));
    const lace_batch_request request = {&(int64_t){0}, 1,
                                        how.augment_key ? &how.augment_key : NULL};
    lace_filled_batch filled;
    LACE_TRY(lace_batcher_fill(batcher, &request, &filled));
    *batch = filled.batch;
    return LACE_OK;
}

lace_batch encode_raw(const lace_raw *raw, encoding how) {
    lace_batch batch = {0};
    assert_ok(try_encode(raw, how, &batch));
    return batch;
}

const float *site_features(const lace_batch *batch, const int32_t *site) {
    for (int64_t row = 0; row < batch->coord_rows; row++)
        if (memcmp(batch->coords + row * (1 + batch->dims) + 1, site,
                   (size_t)batch->dims * sizeof *site) == 0)
            return batch->features + row * batch->channels;
    return NULL;
}
