#include "data/settle.h"

#include "base/parallel.h"
#include "base/processors.h"
#include "data/encoders/encoder.h"
#include "data/encoders/levels.h"

#include <math.h>
#include <string.h>

/* White is 1 or the largest number of an even count of bits: 3, 15, 63, 255, 1023 and so on. */
enum { RANGES = 65, RANGE_OF_BYTES = 4, RANGE_OF_WORDS = 8 };

/* A few hot pixels must not dim all the others. */
static const double share_beyond_white = 1e-3;

static double white_of(int range) { return range == 0 ? 1 : ldexp(1, 2 * range) - 1; }

typedef struct image_survey {
    bool colored, has_type[LACE_LEVEL_FLOAT32 + 1];
    int64_t needing[RANGES]; /* levels of over 8 bits, other than 0, by the least that holds them */
} image_survey;

typedef struct surveyor {
    const lace_source *source;
    lace_pool scratch, frame_memory;
    image_survey found;
} surveyor;

static void survey_frame(const lace_image *frame, image_survey *found) {
    found->colored |= frame->channels >= LACE_RGB;
    found->has_type[frame->type] = true;
    if (frame->type == LACE_LEVEL_UINT8) return;
    const int opaque = frame->channels >= LACE_RGB ? LACE_RGB : LACE_GREY;
    for (int64_t at = 0; at < lace_image_levels(frame); at += frame->channels)
        for (int c = 0; c < opaque; c++) {
            const float size = fabsf(lace_level_at(frame, at + c));
            if (size > 0) found->needing[size <= 1 ? 0 : ilogbf(ceilf(size)) / 2 + 1]++;
        }
}

static lace_status survey_sample(void *context, int64_t index, int worker) {
    surveyor *own = (surveyor *)context + worker;
    lace_raw raw;
    lace_pool_reset(&own->scratch);
    LACE_TRY(lace_source_get(own->source, index, &own->scratch, &raw));
    for (int32_t i = 0; i < raw.image.frames; i++) {
        lace_image frame;
        lace_pool_reset(&own->frame_memory);
        LACE_TRY(lace_image_frame(&raw.image, i, &own->frame_memory, &frame));
        survey_frame(&frame, &own->found);
    }
    return LACE_OK;
}

static lace_status survey_images(const lace_source *source, int threads, image_survey *all) {
    surveyor *workers = NULL;
    LACE_NEW(workers, threads);
    for (int w = 0; w < threads; w++) workers[w].source = source;
    const lace_status status = lace_parallel_try(threads, source->count, survey_sample, workers);
    for (surveyor *own = workers; own < workers + threads; own++) {
        all->colored |= own->found.colored;
        for (int t = 0; t < LACE_COUNT_OF(all->has_type); t++)
            all->has_type[t] |= own->found.has_type[t];
        for (int range = 0; range < RANGES; range++)
            all->needing[range] += own->found.needing[range];
        lace_pool_free(&own->scratch);
        lace_pool_free(&own->frame_memory);
    }
    lace_free(workers);
    return status;
}

static double choose_white(const image_survey *found) {
    int64_t levels = 0, beyond = 0;
    for (int range = 0; range < RANGES; range++) levels += found->needing[range];
    int range = RANGES - 1;
    for (; range > 0; range--) {
        beyond += found->needing[range];
        if ((double)beyond > share_beyond_white * (double)levels) break;
    }
    if (!found->has_type[LACE_LEVEL_UINT16]) return white_of(range);
    /* Counts that fit a byte read as bytes do. Beside bytes, larger ones are the same pictures in
     * finer steps. */
    if (range <= RANGE_OF_BYTES) return white_of(RANGE_OF_BYTES);
    return white_of(found->has_type[LACE_LEVEL_UINT8] ? RANGE_OF_WORDS : range);
}

static lace_status settle_images(json_t *input, double channels, const lace_source *source,
                                 int threads) {
    const json_t *colors = json_object_get(input, "colors");
    const bool open_colors =
        !colors || (json_is_string(colors) && strcmp(json_string_value(colors), "auto") == 0);
    const bool open_white = !json_object_get(input, "white");
    image_survey found = {0};
    if (open_white || (open_colors && channels == 0))
        LACE_TRY(survey_images(source, threads, &found));
    const bool colored = channels > 0 ? channels == LACE_RGB : found.colored;
    if (open_colors)
        LACE_TRY(lace_json_set(input, "colors", json_string(colored ? "rgb" : "grey")));
    if (open_white && (found.has_type[LACE_LEVEL_UINT16] || found.has_type[LACE_LEVEL_FLOAT32]))
        LACE_TRY(lace_json_set(input, "white", json_real(choose_white(&found))));
    return LACE_OK;
}

lace_status lace_input_settle(json_t *network, const lace_source *source, int threads) {
    json_t *input = json_object_get(network, "input");
    const lace_encoder_type *type = NULL;
    /* Making the encoder reports a section that does not suit the source. */
    if (!json_is_object(input) || lace_encoder_choose(input, source, &type) != LACE_OK)
        return LACE_OK;
    LACE_TRY(lace_network_stamp(network, type));
    if (source->kind != LACE_RAW_IMAGE) return LACE_OK;
    return settle_images(input, json_number_value(json_object_get(network, "channels")), source,
                         threads > 0 ? threads : lace_default_threads());
}
