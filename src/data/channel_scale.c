/* Working "channel_scale": "max" out from the data. */
#include "data/batcher.h"

#include "data/encoders/strays.h"

#include <math.h>
#include <string.h>

enum { SCALE_BATCH = 16 };

/* Of the rows from rows[0] to rows[1]. A cloud's strays would dwarf the other points' heights. */
static void measure_sample(const lace_batch *batch, const int64_t *rows, float *largest) {
    enum { STRIDE = 4 };
    const double *places = batch->points && batch->dims == 3 ? batch->points + 1 : NULL;
    lace_bulk bulk = {0};
    if (places) bulk = lace_bulk_of(places + STRIDE * rows[0], rows[1] - rows[0], STRIDE);
    for (int64_t row = rows[0]; row < rows[1]; row++) {
        if (places && !lace_bulk_holds(&bulk, places + STRIDE * row)) continue;
        for (int32_t c = 0; c < batch->channels; c++) {
            const float size = fabsf(batch->features[row * batch->channels + c]);
            if (isfinite(size) && size > largest[c]) largest[c] = size;
        }
    }
}

static lace_status measure_channels(lace_batcher *batcher, int64_t samples, float *largest) {
    int64_t indices[SCALE_BATCH];
    for (int64_t next = 0; next < samples;) {
        lace_batch_request request = {indices};
        while (request.count < SCALE_BATCH && next < samples) indices[request.count++] = next++;
        lace_filled_batch filled;
        LACE_TRY(lace_batcher_fill(batcher, &request, &filled));
        for (int32_t sample = 0; sample < request.count; sample++)
            measure_sample(&filled.batch, filled.first_row + sample, largest);
    }
    return LACE_OK;
}

static lace_status store_factors(json_t *input, const float *largest, int32_t channels) {
    json_t *factors = json_array();
    LACE_TRY(lace_json_set(input, "channel_scale", factors));
    for (int32_t c = 0; c < channels; c++)
        LACE_TRY(lace_json_append(factors, json_real(isnormal(largest[c]) ? 1 / largest[c] : 1)));
    return LACE_OK;
}

lace_status lace_input_resolve_scale(json_t *input, const lace_encoder *encoder,
                                     const lace_source *source, int threads) {
    const char *scale = json_string_value(json_object_get(input, "channel_scale"));
    if (!scale || strcmp(scale, "max") != 0) return LACE_OK;
    float *largest = NULL;
    LACE_NEW(largest, encoder->channels);
    lace_batcher *batcher = NULL;
    lace_status status = lace_batcher_create(source, encoder, NULL, threads, &batcher);
    if (status == LACE_OK) status = measure_channels(batcher, source->count, largest);
    if (status == LACE_OK) status = store_factors(input, largest, encoder->channels);
    lace_batcher_free(batcher);
    lace_free(largest);
    return status;
}
