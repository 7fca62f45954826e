/* The files are read into a tiling, its tiles are computed, and each file is read again and written
 * with its answers. */
#include "commands/survey/label_cloud.h"

#include "base/path.h"
#include "data/tiling/tiling.h"
#include "net/model.h"
#include "report/scores.h"

typedef struct file_state {
    lace_cloud_look look;
    int64_t first_chunk;
} file_state;

typedef struct labelling_run {
    lace_labeller *labeller;
    const lace_labelling_rules *rules;
    const lace_cloud_file *files;
    file_state *states;
    int64_t count;
    const double *within;
    const char *first_out;
    const lace_cloud_look *typical; /* of the files to write, one that has points */
    int64_t points;                 /* that are wanted */
    int64_t reach;                  /* of the network, in sites; -1 for the whole cloud */
    lace_scratch scratch;
    lace_tiling *tiling;
    lace_tile_plan plan;

    int64_t file, chunk; /* being read */
    lace_labelled_cloud cloud;
    lace_point_answer *held; /* of a file of many samples */
    int64_t handed_out;
} labelling_run;

static lace_status report_progress(const labelling_run *work, int64_t more) {
    const lace_labeller *labeller = work->labeller;
    return labeller->progress ? labeller->progress(labeller->context, more, work->points) : LACE_OK;
}

/* The features look farther than the network does, which is spared the points between. */
static lace_status keep_rows_within(const double *box, const lace_shape *shape, lace_pool *pool,
                                    lace_cloud_batch *made) {
    lace_batch *batch = &made->batch;
    const int64_t width = 1 + batch->dims, channels = batch->channels;
    int32_t *points, *coords = (int32_t *)batch->coords;
    float *features = (float *)batch->features;
    LACE_TAKE(pool, points, batch->feature_rows);
    int64_t kept = 0;
    for (int64_t row = 0; row < batch->feature_rows; row++) {
        const int64_t point = made->points ? made->points[row] : row;
        const double *at = shape->xyz + 3 * point;
        if (box && (at[0] < box[0] || at[1] < box[1] || at[0] > box[2] || at[1] > box[3])) continue;
        for (int64_t i = 0; i < width; i++) coords[kept * width + i] = coords[row * width + i];
        for (int64_t c = 0; c < channels; c++)
            features[kept * channels + c] = features[row * channels + c];
        points[kept++] = (int32_t)point;
    }
    batch->coord_rows = batch->feature_rows = kept;
    made->points = points;
    return LACE_OK;
}

/* Answers for the points in the box, which may be NULL. */
static lace_status label_piece(labelling_run *work, const lace_shape *shape, const double *box,
                               lace_point_answer **answers) {
    lace_labeller *labeller = work->labeller;
    lace_pool *pool = &labeller->pool;
    lace_device host = {lace_cpu_backend(), .threads = labeller->compute.threads};
    const lace_cloud_request request = {work->rules->encoder, &host, pool, pool, .by_point = true};
    int64_t offsets[2];
    lace_cloud cloud = lace_cloud_of_shape(shape, offsets);
    lace_cloud_batch made;
    cloud.left_out = shape->left_out;
    LACE_TRY_IN(lace_cloud_encode(&request, &cloud, &made), "%s", work->files[0].path);
    LACE_TRY(keep_rows_within(box, shape, pool, &made));
    labeller->report.beyond += made.beyond;
    lace_output output = {sizeof output};
    const lace_status status = lace_session_predict(labeller->session, &made.batch, &output);
    if (status == LACE_ERROR_MEMORY)
        lace_error_prefix("ask for tiles of fewer than %lld points", (long long)shape->points);
    LACE_TRY(status);
    lace_pool_give(pool, made.batch.features);
    LACE_TAKE(pool, *answers, shape->points);
    for (int64_t i = 0; i < shape->points; i++) (*answers)[i] = (lace_point_answer){-1};
    for (int64_t row = 0; row < output.rows; row++)
        (*answers)[made.points[row]] =
            lace_answer_of(output.values + row * output.channels, output.channels);
    labeller->report.tiles++;
    labeller->report.large_tiles += shape->points > work->rules->tile_points;
    return LACE_OK;
}

static lace_status label_tile(labelling_run *work, const lace_tile *tile) {
    lace_pool *pool = &work->labeller->pool;
    lace_loaded_tile loaded;
    lace_point_answer *answers;
    lace_pool_reset(pool);
    LACE_TRY(lace_tiling_load(work->tiling, tile, pool, &loaded));
    lace_shape *shape = &loaded.shape;
    const float divisor = work->typical->intensity_divisor;
    shape->intensity_scale = work->typical->facts.intensity_scale;
    for (int64_t i = 0; divisor != 1 && i < shape->points; i++)
        ((float *)shape->intensity)[i] /= divisor;
    double box[4];
    lace_tiling_box(work->tiling, tile, box);
    const double margin = lace_cloud_network_margin(work->rules->encoder, shape, work->reach);
    for (int i = 0; i < 4; i++) box[i] += i < 2 ? -margin : margin;
    LACE_TRY(label_piece(work, shape, box, &answers));
    LACE_TRY(lace_tiling_keep(work->tiling, &loaded, answers, pool));
    return report_progress(work, loaded.wanted);
}

/* Tiles keep the cloud's coordinates, so the grids of strided layers stay where they are. */
static lace_status store_chunk(void *context, const lace_cloud_chunk *chunk) {
    labelling_run *work = context;
    const lace_cloud_file *file = &work->files[work->file];
    const lace_encoder *encoder = work->rules->encoder;
    lace_pool *pool = &work->labeller->pool;
    lace_shape seen;
    LACE_TRY_IN(lace_labelling_see(work->rules, chunk, pool,
                                   file->out ? &work->states[work->file].look : NULL, &seen),
                "%s", file->path);
    if (!work->tiling)
        LACE_TRY(lace_tiling_create(&work->scratch, lace_cloud_margin(encoder, &seen, work->reach),
                                    lace_cloud_finest_column(encoder, &seen), &work->tiling));
    LACE_TRY(
        lace_tiling_add(work->tiling, &seen, !file->out, file->out ? NULL : work->within, pool));
    return report_progress(work, 0);
}

static lace_status store_file(labelling_run *work) {
    const lace_cloud_file *file = &work->files[work->file];
    file_state *state = &work->states[work->file];
    state->first_chunk = work->tiling ? lace_tiling_chunks(work->tiling) : 0;
    LACE_TRY(lace_cloud_reader_pass(work->cloud.reader, store_chunk, work));
    LACE_TRY_IN(lace_labelling_judge(work->rules, &state->look), "%s", file->path);
    if (state->look.summary.points > 0) work->typical = &state->look;
    work->points += state->look.summary.points;
    return LACE_OK;
}

static lace_status look_at_chunk(void *context, const lace_cloud_chunk *chunk) {
    labelling_run *work = context;
    lace_pool_reset(&work->labeller->pool);
    LACE_TRY_IN(lace_labelling_see(work->rules, chunk, &work->labeller->pool, &work->states->look,
                                   &(lace_shape){0}),
                "%s", work->files->path);
    return LACE_OK;
}

/* A file of many samples is held whole, and each is a tile. */
static lace_status label_samples(labelling_run *work) {
    lace_cloud_reader *reader = work->cloud.reader;
    lace_pool *pool = &work->labeller->pool;
    LACE_TRY(lace_cloud_reader_pass(reader, look_at_chunk, work));
    work->points = work->states->look.summary.points;
    LACE_NEW(work->held, work->points);
    for (int32_t number = 0; number < lace_cloud_reader_sample_count(reader); number++) {
        const lace_shape sample = lace_cloud_reader_sample(reader, number);
        lace_point_answer *answers;
        lace_pool_reset(pool);
        LACE_TRY(label_piece(work, &sample, NULL, &answers));
        for (int64_t i = 0; i < sample.points; i++) work->held[sample.file_rows[i]] = answers[i];
        LACE_TRY(report_progress(work, sample.points));
    }
    return LACE_OK;
}

static lace_status collect_chunk(void *context, const lace_cloud_chunk *chunk,
                                 lace_point_answer *answers) {
    labelling_run *work = context;
    const char *out = work->files[work->file].out;
    const int64_t points = chunk->shape.points;
    if (work->held)
        memcpy(answers, work->held + work->handed_out, (size_t)points * sizeof *answers);
    else if (work->tiling)
        LACE_TRY(lace_tiling_collect(work->tiling, work->chunk++, points, &work->labeller->pool,
                                     answers));
    else
        return LACE_FAIL(LACE_ERROR_DATA, "the cloud's file changed while it was being read");
    work->handed_out += points;
    lace_labelling_decide(work->rules, &work->states[work->file].look,
                          lace_cloud_reader_las(work->cloud.reader),
                          lace_path_has_suffix(out, ".las") || lace_path_has_suffix(out, ".laz"),
                          chunk, answers, &work->labeller->report);
    return report_progress(work, 0);
}

static lace_status write_file(labelling_run *work) {
    const file_state *state = &work->states[work->file];
    lace_label_report *report = &work->labeller->report;
    work->chunk = state->first_chunk;
    work->cloud.summary = state->look.summary;
    work->cloud.classify = collect_chunk;
    work->cloud.context = work;
    report->files++;
    report->samples += LACE_MAX(lace_cloud_reader_sample_count(work->cloud.reader), 1);
    report->points += state->look.summary.points;
    return lace_cloud_write(work->files[work->file].out, &work->cloud);
}

/* The last file stays open, as it is often the only one and may be held whole. */
static lace_status turn_to(labelling_run *work, int64_t file) {
    if (work->cloud.reader && work->file == file) return LACE_OK;
    lace_cloud_reader_close(work->cloud.reader);
    work->file = file;
    return lace_labelling_open_cloud(work->rules, work->files[file].path, work->files[file].out,
                                     &work->cloud);
}

static lace_status label_tiles(labelling_run *work) {
    LACE_TRY(lace_scratch_open(&work->scratch, work->first_out));
    for (int64_t file = 0; file < work->count; file++) {
        LACE_TRY(turn_to(work, file));
        LACE_TRY(store_file(work));
    }
    if (!work->tiling) return LACE_OK;
    LACE_TRY(lace_tiling_plan(work->tiling, true, work->rules->tile_points, &work->plan));
    for (int64_t tile = 0; tile < work->plan.count; tile++)
        LACE_TRY(label_tile(work, &work->plan.tiles[tile]));
    return LACE_OK;
}

static lace_status label(labelling_run *work) {
    lace_labeller *labeller = work->labeller;
    LACE_NEW(work->states, work->count);
    for (int64_t file = 0; !work->first_out; file++) work->first_out = work->files[file].out;
    if (!lace_model_reach(work->rules->model, &work->reach)) work->reach = -1;
    LACE_TRY(turn_to(work, 0));
    if (!labeller->session)
        LACE_TRY(lace_session_create(work->rules->model, &labeller->compute, &labeller->session));
    const bool many = lace_cloud_reader_sample_count(work->cloud.reader) > 0;
    LACE_TRY((many ? label_samples : label_tiles)(work));
    for (int64_t file = 0; file < work->count; file++) {
        if (!work->files[file].out || work->files[file].skipped) continue;
        LACE_TRY(turn_to(work, file));
        LACE_TRY(write_file(work));
        if (labeller->written) LACE_TRY(labeller->written(labeller->context, file));
    }
    return LACE_OK;
}

lace_status lace_label_clouds(lace_labeller *labeller, const lace_cloud_file *files, int64_t count,
                              const double *within) {
    labelling_run work = {labeller, labeller->rules, files, .count = count, .within = within};
    const lace_status status = label(&work);
    lace_cloud_reader_close(work.cloud.reader);
    lace_free(work.plan.tiles);
    lace_tiling_free(work.tiling);
    lace_scratch_close(&work.scratch);
    lace_free(work.held);
    lace_free(work.states);
    lace_pool_reset(&labeller->pool);
    return status;
}

void lace_labeller_free(lace_labeller *labeller) {
    lace_session_free(labeller->session);
    lace_pool_free(&labeller->pool);
}
