#include "commands/label_cloud.h"

#include "data/batcher.h"
#include "data/encoders/cloud_encoder.h"
#include "data/tiling/tiling.h"
#include "formats/clouds/cloud_writer.h"
#include "formats/format.h"
#include "net/model.h"
#include "report/scores.h"

#include <math.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* Larger tiles would save little overlap, and might not fit on a GPU. */
enum { LARGEST_DEFAULT_TILE = 1 << 20 };

typedef struct labeller {
    const lace_model *model;
    const lace_label_options *options;
    lace_labelled_cloud cloud;
    lace_class_mark *marks;
    lace_tiling *tiling;
    lace_source source; /* its one sample is `tile` */
    lace_shape tile;
    lace_encoder *encoder;
    lace_batcher *batcher;
    lace_session *session;
    int32_t *classes; /* of the tile's points */
} labeller;

/* The least of the machine's memory, the process's limit and its container's. */
static double usable_memory(void) {
    static const char *const container_limits[] = {"/sys/fs/cgroup/memory.max",
                                                   "/sys/fs/cgroup/memory/memory.limit_in_bytes"};
    double bytes = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE), limit;
    struct rlimit address_space;
    if (getrlimit(RLIMIT_AS, &address_space) == 0)
        bytes = fmin(bytes, (double)address_space.rlim_cur);
    for (int i = 0; i < LACE_COUNT_OF(container_limits); i++) {
        lace_buffer text = {0};
        if (lace_file_read(container_limits[i], &text) == LACE_OK &&
            lace_span_double(lace_span_trim(lace_buffer_span(&text)), &limit))
            bytes = fmin(bytes, limit);
        lace_buffer_free(&text);
    }
    return bytes;
}

/* Half of the memory, if a point needs its maps and a few rows as wide as the widest layer. */
static int64_t default_tile_points(const lace_model *model) {
    enum { MAP_BYTES = 1024, LIVE_ROWS = 3 };
    int32_t widest = 0;
    for (int32_t layer = 0; layer < lace_model_describe(model)->layer_count; layer++)
        widest = LACE_MAX(widest, lace_model_layer(model, layer).channels);
    const double point_bytes = MAP_BYTES + (double)widest * LIVE_ROWS * sizeof(float);
    return (int64_t)fmin(usable_memory() / 2 / point_bytes, LARGEST_DEFAULT_TILE);
}

static lace_status get_tile(const lace_source *source, int64_t index, lace_pool *scratch,
                            lace_raw *raw) {
    (void)index, (void)scratch;
    *raw =
        (lace_raw){LACE_RAW_CLOUD, .label = -1, .weight = 1, .shape = *(lace_shape *)source->own};
    return LACE_OK;
}

static const char *file_of_tile(const lace_source *source, int64_t index) {
    (void)index;
    return source->path;
}

/* An output is matched to the label map by its name if the model has one, else by position. */
static lace_class_mark mark_of_output(const labeller *work, int32_t output) {
    const lace_label_map *map = lace_cloud_label_map(work->encoder);
    const json_t *names = json_object_get(lace_model_json(work->model), "classes");
    const char *name = json_string_value(json_array_get(names, (size_t)output));
    int32_t place = map->class_count == work->cloud.class_count ? output : -1;
    if (name) place = lace_names_find(&work->encoder->classes, name, strlen(name));
    return place >= 0 ? map->marks[place] : lace_class_mark_of(output);
}

static lace_status prepare_encoding(labeller *work, const char *cloud_path) {
    const lace_model_info *info = lace_model_describe(work->model);
    const json_t *input = json_object_get(lace_model_json(work->model), "input");
    work->source = (lace_source){.path = (char *)cloud_path,
                                 .kind = LACE_RAW_CLOUD,
                                 .count = 1,
                                 .get = get_tile,
                                 .file = file_of_tile,
                                 .own = &work->tile};
    LACE_TRY(
        lace_encoder_create(input, &info->field, info->simplex, &work->source, &work->encoder));
    if (info->per_sample || work->encoder->type != &lace_cloud_encoder)
        return LACE_FAIL(LACE_ERROR_DATA, "the model does not give a class for each point, so it "
                                          "cannot label a cloud; predict to a .csv file instead");
    LACE_TRY(lace_batcher_create(&work->source, work->encoder, input, NULL, 1, &work->batcher));

    work->cloud.class_count = lace_class_count(info->outputs);
    LACE_NEW(work->marks, work->cloud.class_count);
    for (int32_t i = 0; i < work->cloud.class_count; i++) work->marks[i] = mark_of_output(work, i);
    work->cloud.marks = work->marks;
    return LACE_OK;
}

static lace_status count_chunk(void *context, const lace_cloud_chunk *chunk) {
    labeller *work = context;
    lace_cloud_summary_add(&work->cloud.summary, &chunk->shape);
    return lace_tiling_count(work->tiling, &chunk->shape);
}

static lace_status store_chunk(void *tiling, const lace_cloud_chunk *chunk) {
    return lace_tiling_store(tiling, &chunk->shape);
}

static lace_status collect_chunk(void *tiling, const lace_shape *chunk, int32_t *classes) {
    return lace_tiling_collect(tiling, chunk, classes);
}

/* Tiles keep the cloud's coordinates, so the grids of strided layers stay where they are. */
static lace_status cut_into_tiles(labeller *work, const char *out_path, lace_label_report *report) {
    int64_t reach;
    const double overlap =
        lace_model_reach(work->model, &reach) ? lace_cloud_margin(work->encoder, reach) : INFINITY;
    LACE_TRY(lace_tiling_create(overlap, out_path, &work->tiling));
    LACE_TRY(lace_cloud_reader_pass(work->cloud.reader, count_chunk, work));
    report->points = work->cloud.summary.points;
    report->dropped = report->points - work->cloud.summary.finite;

    const lace_label_options *options = work->options;
    const int64_t most =
        options->tile_points > 0 ? options->tile_points : default_tile_points(work->model);
    LACE_TRY(lace_tiling_plan(work->tiling, most, &report->tiles, &report->largest_tile));
    if (report->largest_tile > most)
        lace_warn(&options->warnings, "a tile has %lld points, more than %lld, because %s",
                  (long long)report->largest_tile, (long long)most,
                  isinf(overlap) ? "this model looks at the whole cloud at once"
                                 : "so many lie within the model's reach of one place");
    return lace_cloud_reader_pass(work->cloud.reader, store_chunk, work->tiling);
}

static lace_status label_tile(labeller *work, int64_t tile) {
    LACE_TRY(lace_tiling_load(work->tiling, tile, &work->tile));
    lace_filled_batch filled;
    LACE_TRY(lace_batcher_fill(work->batcher, &(lace_batch_request){&(int64_t){0}, 1}, &filled));
    lace_output output = {sizeof output};
    const lace_status status = lace_session_predict(work->session, &filled.batch, &output);
    if (status == LACE_ERROR_MEMORY)
        lace_error_prefix("ask for tiles of fewer than %lld points", (long long)work->tile.points);
    LACE_TRY(status);
    for (int64_t i = 0; i < work->tile.points; i++) work->classes[i] = -1;
    for (int64_t row = 0; row < output.rows; row++)
        work->classes[filled.file_rows[row]] =
            lace_best_class(output.values + row * output.channels, output.channels);
    return lace_tiling_keep(work->tiling, work->classes);
}

static lace_status label(labeller *work, const char *cloud_path, const char *out_path,
                         lace_label_report *report) {
    const lace_label_options *options = work->options;
    LACE_TRY(prepare_encoding(work, cloud_path));
    LACE_TRY(lace_cloud_reader_open(cloud_path, options->format, &work->cloud.reader));
    LACE_TRY(lace_cloud_writer_check(out_path, &work->cloud));
    LACE_TRY(lace_session_create(work->model, options->compute, &work->session));
    LACE_TRY(cut_into_tiles(work, out_path, report));
    if (report->dropped > 0)
        lace_warn(&options->warnings, "%s: %lld points are not finite, and get no class",
                  cloud_path, (long long)report->dropped);
    LACE_NEW(work->classes, report->largest_tile);
    for (int64_t tile = 0; tile < report->tiles; tile++) {
        LACE_TRY(label_tile(work, tile));
        if (options->progress)
            LACE_TRY(options->progress(options->progress_context, tile + 1, report->tiles));
    }
    work->cloud.classify = collect_chunk;
    work->cloud.context = work->tiling;
    return lace_cloud_write(out_path, &work->cloud);
}

lace_status lace_label_cloud(const lace_model *model, const char *cloud_path, const char *out_path,
                             const lace_label_options *options, lace_label_report *report) {
    labeller work = {model, options};
    *report = (lace_label_report){0};
    const lace_status status = label(&work, cloud_path, out_path, report);
    lace_free(work.classes);
    lace_session_free(work.session);
    lace_batcher_free(work.batcher);
    lace_encoder_free(work.encoder);
    lace_tiling_free(work.tiling);
    lace_free(work.marks);
    lace_cloud_reader_close(work.cloud.reader);
    return status;
}
