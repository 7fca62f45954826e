#include "commands/label_cloud.h"

#include "backend/points.h"
#include "base/cgroup.h"
#include "base/path.h"
#include "data/batcher.h"
#include "data/encoders/cloud_encoder.h"
#include "data/encoders/cloud_fold.h"
#include "data/tiling/tiling.h"
#include "formats/clouds/cloud_writer.h"
#include "net/model.h"
#include "report/scores.h"

#include <math.h>
#include <string.h>

/* Larger tiles would save little overlap, and might not fit on a GPU. */
enum { LARGEST_DEFAULT_TILE = 1 << 20 };

/* ASPRS classes. */
enum { UNCLASSIFIED = 1, GROUND = 2 };

typedef struct labeller {
    const lace_model *model;
    const char *cloud_path, *out_path;
    const lace_label_options *options;
    lace_label_report *report;
    lace_labelled_cloud cloud;
    lace_class_mark *marks;
    lace_encoder *encoder;
    lace_encoder answering;
    lace_source source; /* its one sample is `piece` */
    lace_shape piece;
    lace_batcher *batcher;
    lace_session *session;
    lace_pool scratch;
    int32_t *classes; /* of the piece's points */

    /* What the first pass finds. */
    lace_tiling *tiling;
    double overlap;
    lace_shape facts; /* that the file states; its arrays are not to be read */
    int64_t placed, odd_intensities;
    float intensity_divisor;
    bool has_ground, keeps_unclassified;

    /* The classes of a file of many samples. */
    int32_t *held;
    int64_t handed_out;
} labeller;

/* Half of the memory, if a point needs its maps and a few rows as wide as the widest layer. */
static int64_t default_tile_points(const lace_model *model) {
    enum { MAP_BYTES = 1024, LIVE_ROWS = 3 };
    int32_t widest = 0;
    for (int32_t layer = 0; layer < lace_model_describe(model)->layer_count; layer++)
        widest = LACE_MAX(widest, lace_model_layer(model, layer).channels);
    const double point_bytes = MAP_BYTES + (double)widest * LIVE_ROWS * sizeof(float);
    return (int64_t)fmin((double)lace_usable_memory() / 2 / point_bytes, LARGEST_DEFAULT_TILE);
}

static lace_status get_piece(const lace_source *source, int64_t index, lace_pool *scratch,
                             lace_raw *raw) {
    (void)index, (void)scratch;
    *raw =
        (lace_raw){LACE_RAW_CLOUD, .label = -1, .weight = 1, .shape = *(lace_shape *)source->own};
    return LACE_OK;
}

static const char *file_of_piece(const lace_source *source, int64_t index) {
    (void)index;
    return source->path;
}

static lace_status prepare_encoding(labeller *work) {
    const lace_model_info *info = lace_model_describe(work->model);
    work->source = (lace_source){.path = (char *)work->cloud_path,
                                 .kind = LACE_RAW_CLOUD,
                                 .count = 1,
                                 .get = get_piece,
                                 .file = file_of_piece,
                                 .own = &work->piece};
    LACE_TRY(lace_encoder_for_model(work->model, &work->source, &work->encoder));
    if (info->per_sample || !lace_encodes_clouds(work->encoder))
        return LACE_FAIL(LACE_ERROR_DATA, "the model does not give a class for each point, so it "
                                          "cannot label a cloud; predict to a .csv file instead");
    work->answering = lace_cloud_answering(work->encoder);
    LACE_TRY(lace_batcher_create(&work->source, &work->answering, NULL, 1, &work->batcher));

    const json_t *names = json_object_get(lace_model_json(work->model), "classes");
    const int32_t count = work->cloud.class_count = lace_class_count(info->outputs);
    LACE_NEW(work->marks, count);
    for (int32_t i = 0; i < count; i++)
        work->marks[i] = lace_cloud_output_mark(work->encoder, names, count, i);
    work->cloud.marks = work->marks;
    return LACE_OK;
}

static bool writes_id(const labeller *work, int32_t id) {
    for (int32_t i = 0; i < work->cloud.class_count; i++)
        if (work->marks[i].id == id) return true;
    return false;
}

/* Gives each point of the piece its class, or -1. */
static lace_status label_piece(labeller *work) {
    lace_filled_batch filled;
    int64_t beyond;
    LACE_TRY(lace_batcher_fill(work->batcher, &(lace_batch_request){&(int64_t){0}, 1}, &filled));
    LACE_TRY(lace_cloud_fold(&work->encoder->field, &work->scratch, &filled.batch, &beyond));
    work->report->beyond += beyond;
    lace_output output = {sizeof output};
    const lace_status status = lace_session_predict(work->session, &filled.batch, &output);
    if (status == LACE_ERROR_MEMORY)
        lace_error_prefix("ask for tiles of fewer than %lld points", (long long)work->piece.points);
    LACE_TRY(status);
    LACE_TAKE(&work->scratch, work->classes, work->piece.points);
    for (int64_t i = 0; i < work->piece.points; i++) work->classes[i] = -1;
    for (int64_t row = 0; row < output.rows; row++)
        work->classes[filled.file_rows[row]] =
            lace_best_class(output.values + row * output.channels, output.channels);
    return LACE_OK;
}

static lace_status report_progress(const labeller *work, int64_t done) {
    const lace_label_options *options = work->options;
    if (!options->progress) return LACE_OK;
    return options->progress(options->progress_context, done, work->report->tiles);
}

/* The chunk, with only those points left out that this model leaves out. */
static lace_status as_modelled(labeller *work, const lace_shape *chunk, lace_shape *shape) {
    *shape = *chunk;
    lace_pool_reset(&work->scratch);
    return lace_cloud_left_out(work->encoder, chunk, &work->scratch, &shape->left_out);
}

/* Tiles keep the cloud's coordinates, so the grids of strided layers stay where they are. */
static lace_status begin_tiling(labeller *work, const lace_shape *first) {
    int64_t reach;
    work->facts = *first;
    work->overlap = lace_model_reach(work->model, &reach)
                        ? lace_cloud_margin(work->encoder, first, reach)
                        : INFINITY;
    return lace_tiling_create(work->overlap, work->out_path, &work->tiling);
}

static void survey_chunk(labeller *work, const lace_shape *chunk) {
    const lace_intensity_look odd =
        lace_intensity_odd_look(&lace_cloud_settings_of(work->encoder)->features);
    for (int64_t i = 0; i < chunk->points; i++) {
        const double *at = chunk->xyz + 3 * i;
        if ((chunk->left_out && chunk->left_out[i]) || !lace_is_coordinate(at[0]) ||
            !lace_is_coordinate(at[1]) || !lace_is_coordinate(at[2]))
            continue;
        work->placed++;
        work->has_ground |= chunk->labels && chunk->labels[i] == GROUND;
        work->odd_intensities +=
            chunk->intensity && odd != LACE_LOOKS_PLAIN && lace_look_of(chunk->intensity[i]) == odd;
    }
}

static lace_status count_chunk(void *context, const lace_cloud_chunk *chunk) {
    labeller *work = context;
    lace_shape shape;
    lace_cloud_summary_add(&work->cloud.summary, &chunk->shape);
    LACE_TRY(as_modelled(work, &chunk->shape, &shape));
    if (!work->tiling) LACE_TRY(begin_tiling(work, &shape));
    survey_chunk(work, &shape);
    return lace_tiling_count(work->tiling, &shape);
}

static lace_status store_chunk(void *context, const lace_cloud_chunk *chunk) {
    labeller *work = context;
    lace_shape shape;
    LACE_TRY(as_modelled(work, &chunk->shape, &shape));
    return lace_tiling_store(work->tiling, &shape);
}

static lace_status collect_chunk(void *context, const lace_shape *chunk, int32_t *classes) {
    labeller *work = context;
    lace_shape shape;
    LACE_TRY(as_modelled(work, chunk, &shape));
    LACE_TRY(lace_tiling_collect(work->tiling, &shape, classes));
    for (int64_t i = 0; i < chunk->points; i++) {
        work->report->dropped += classes[i] < 0;
        if (work->keeps_unclassified && classes[i] >= 0 && chunk->labels[i] == UNCLASSIFIED &&
            work->marks[classes[i]].id == GROUND) {
            classes[i] = LACE_OWN_CLASS;
            work->report->unclassified++;
        }
    }
    return LACE_OK;
}

/* What is settled over a whole file, so that no tile settles it otherwise. */
static lace_status judge_file(labeller *work) {
    /* Where a survey's ground is classified, class 1 was kept out of it, and a model that has no
     * such class cannot say that this was wrong. */
    work->keeps_unclassified = work->has_ground && lace_cloud_reader_las(work->cloud.reader) &&
                               lace_path_has_suffix(work->out_path, ".las") &&
                               !writes_id(work, UNCLASSIFIED);
    work->intensity_divisor = 1;
    if (work->facts.intensity_scale > 1 ||
        !lace_cloud_attribute_of(work->encoder, LACE_POINT_INTENSITY).read)
        return LACE_OK;
    work->facts.intensity_scale = LACE_INTENSITY_JUDGED;
    return lace_intensity_judge(&lace_cloud_settings_of(work->encoder)->features,
                                work->odd_intensities, work->placed, &work->intensity_divisor);
}

static void warn_of_tiles(const labeller *work, int64_t most, const char *reason) {
    if (work->report->largest_tile > most)
        lace_warn(&work->options->reading.warnings,
                  "a tile has %lld points, more than %lld, because %s",
                  (long long)work->report->largest_tile, (long long)most, reason);
}

static lace_status cut_into_tiles(labeller *work) {
    lace_label_report *report = work->report;
    const lace_label_options *options = work->options;
    LACE_TRY(lace_cloud_reader_pass(work->cloud.reader, count_chunk, work));
    if (!work->tiling) return LACE_OK;
    LACE_TRY_IN(judge_file(work), "%s", work->cloud_path);
    const int64_t most =
        options->tile_points > 0 ? options->tile_points : default_tile_points(work->model);
    LACE_TRY(lace_tiling_plan(work->tiling, most, &report->tiles, &report->largest_tile));
    warn_of_tiles(work, most,
                  isinf(work->overlap) ? "this model looks at the whole cloud at once"
                                       : "so many lie within the model's reach of one place");
    return lace_cloud_reader_pass(work->cloud.reader, store_chunk, work);
}

static lace_status label_tile(labeller *work, int64_t tile) {
    lace_shape *piece = &work->piece;
    lace_pool_reset(&work->scratch);
    LACE_TRY(lace_tiling_load(work->tiling, tile, piece));
    memcpy(piece->metres, work->facts.metres, sizeof piece->metres);
    piece->in_degrees = work->facts.in_degrees;
    piece->intensity_scale = work->facts.intensity_scale;
    piece->narrow_colors = work->facts.narrow_colors;
    for (int64_t i = 0; work->intensity_divisor != 1 && i < piece->points; i++)
        ((float *)piece->intensity)[i] /= work->intensity_divisor;
    LACE_TRY(label_piece(work));
    return lace_tiling_keep(work->tiling, work->classes);
}

static lace_status label_tiles(labeller *work) {
    LACE_TRY(cut_into_tiles(work));
    for (int64_t tile = 0; tile < work->report->tiles; tile++) {
        LACE_TRY(label_tile(work, tile));
        LACE_TRY(report_progress(work, tile + 1));
    }
    work->cloud.classify = collect_chunk;
    return LACE_OK;
}

static lace_status summarise_chunk(void *summary, const lace_cloud_chunk *chunk) {
    lace_cloud_summary_add(summary, &chunk->shape);
    return LACE_OK;
}

static lace_status hand_out_classes(void *context, const lace_shape *chunk, int32_t *classes) {
    labeller *work = context;
    for (int64_t i = 0; i < chunk->points; i++) {
        classes[i] = work->held[work->handed_out++];
        work->report->dropped += classes[i] < 0;
    }
    return LACE_OK;
}

/* A file of many samples is held whole, and each is a tile. */
static lace_status label_samples(labeller *work) {
    lace_cloud_reader *reader = work->cloud.reader;
    lace_label_report *report = work->report;
    LACE_TRY(lace_cloud_reader_pass(reader, summarise_chunk, &work->cloud.summary));
    LACE_NEW(work->held, work->cloud.summary.points);
    report->samples = report->tiles = lace_cloud_reader_sample_count(reader);
    for (int32_t sample = 0; sample < report->samples; sample++) {
        work->piece = lace_cloud_reader_sample(reader, sample);
        report->largest_tile = LACE_MAX(report->largest_tile, work->piece.points);
        lace_pool_reset(&work->scratch);
        LACE_TRY(label_piece(work));
        for (int64_t i = 0; i < work->piece.points; i++)
            work->held[work->piece.file_rows[i]] = work->classes[i];
        LACE_TRY(report_progress(work, sample + 1));
    }
    if (work->options->tile_points > 0)
        warn_of_tiles(work, work->options->tile_points, "the file's samples are not cut");
    work->cloud.classify = hand_out_classes;
    return LACE_OK;
}

static lace_status label(labeller *work) {
    lace_open_options reading = work->options->reading;
    LACE_TRY(prepare_encoding(work));
    reading.input = work->encoder->input;
    LACE_TRY(lace_cloud_reader_open(work->cloud_path, &reading, &work->cloud.reader));
    LACE_TRY(lace_cloud_writer_check(work->out_path, &work->cloud));
    LACE_TRY(lace_session_create(work->model, work->options->compute, &work->session));
    const bool many = lace_cloud_reader_sample_count(work->cloud.reader) > 0;
    LACE_TRY((many ? label_samples : label_tiles)(work));
    work->report->points = work->cloud.summary.points;
    work->cloud.zero_is_a_class = writes_id(work, 0);
    work->cloud.context = work;
    return lace_cloud_write(work->out_path, &work->cloud);
}

lace_status lace_label_cloud(const lace_model *model, const char *cloud_path, const char *out_path,
                             const lace_label_options *options, lace_label_report *report) {
    labeller work = {model, cloud_path, out_path, options, report};
    *report = (lace_label_report){.samples = 1};
    const lace_status status = label(&work);
    lace_free(work.held);
    lace_pool_free(&work.scratch);
    lace_session_free(work.session);
    lace_batcher_free(work.batcher);
    lace_encoder_free(work.encoder);
    lace_tiling_free(work.tiling);
    lace_free(work.marks);
    lace_cloud_reader_close(work.cloud.reader);
    return status;
}
