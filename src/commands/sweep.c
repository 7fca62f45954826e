#include "commands/sweep.h"

#include "data/encoders/cloud_encoder.h"
#include "data/encoders/cloud_fold.h"
#include "train/settings.h"

#include <string.h>

static lace_status choose_layer(lace_sweep *sweep) {
    const lace_model *model = sweep->dataset->model;
    const lace_model_info *info = lace_model_describe(model);
    sweep->layer_number = LACE_FIRST_OUTPUT;
    sweep->kind = info->per_sample ? LACE_ROW_PER_SAMPLE : LACE_ROW_PER_INPUT;
    sweep->channels = info->outputs;
    if (!sweep->layer) return LACE_OK;

    sweep->layer_number = lace_model_find_layer(model, sweep->layer);
    if (sweep->layer_number < 0)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "the model has no layer \"%s\"; `info` lists them",
                         sweep->layer);
    const lace_layer_info layer = lace_model_layer(model, sweep->layer_number);
    sweep->channels = layer.channels;
    sweep->dims = layer.field.dims;
    sweep->kind = layer.field.bounded && lace_field_volume(&layer.field) == 1 ? LACE_ROW_PER_SAMPLE
                  : layer.on_input_sites                                      ? LACE_ROW_PER_INPUT
                                                                              : LACE_ROW_PER_SITE;
    return LACE_OK;
}

lace_status lace_sweep_open(lace_sweep *sweep) {
    if (sweep->repeat < 0) return LACE_FAIL(LACE_ERROR_ARGUMENT, "the repeat count is negative");
    sweep->repeat = LACE_MAX(sweep->repeat, 1);
    LACE_TRY(choose_layer(sweep));
    if (sweep->kind == LACE_ROW_PER_SITE && sweep->repeat > 1)
        return LACE_FAIL(LACE_ERROR_ARGUMENT,
                         "passes cannot be averaged at layer \"%s\", whose sites may differ",
                         sweep->layer);
    lace_train_settings settings;
    LACE_TRY(lace_train_settings_read(sweep->dataset->model, &settings));
    /* One scene is work enough, and more could be too much for memory. */
    const lace_dataset *dataset = sweep->dataset;
    const bool scenes = sweep->kind != LACE_ROW_PER_SAMPLE && lace_encodes_clouds(dataset->encoder);
    sweep->batch_size =
        scenes ? 1 : (int32_t)LACE_MAX(LACE_MIN(settings.batch_size, sweep->count), 1);
    sweep->by_point = scenes && sweep->kind == LACE_ROW_PER_INPUT;
    if (sweep->by_point) {
        sweep->encoder = lace_cloud_answering(dataset->encoder);
        sweep->answering = *dataset;
        sweep->answering.encoder = &sweep->encoder;
        dataset = &sweep->answering;
    }
    return lace_pipeline_create(sweep->engine, dataset, sweep->batch_size, &sweep->pipeline);
}

lace_status lace_report_beyond(lace_job *job, const char *path, int64_t beyond) {
    if (!beyond) return LACE_OK;
    lace_warn(&job->warnings,
              "%s: %lld points lie beyond the network's field, and are answered in copies of it "
              "laid side by side",
              path, (long long)beyond);
    return lace_put_count(job->result, "beyond", beyond);
}

void lace_sweep_close(lace_sweep *sweep) {
    lace_pipeline_free(sweep->pipeline);
    sweep->pipeline = NULL;
    lace_pool_free(&sweep->pool);
}

static lace_status feed_batch(lace_sweep *sweep, lace_feed *feed, lace_batch inputs,
                              const lace_pass *pass) {
    inputs.label_rows = 0;
    inputs.labels = NULL;
    inputs.targets = inputs.weights = NULL;
    lace_pool folded = {0};
    int64_t beyond = 0;
    lace_status status = sweep->by_point
                             ? lace_cloud_fold(&sweep->encoder.field, &folded, &inputs, &beyond)
                             : LACE_OK;
    if (status == LACE_OK) status = lace_feed_prepare(feed, &inputs, pass);
    lace_pool_free(&folded);
    if (pass->draw == 0) sweep->beyond += beyond;
    return status;
}

/* Draws depend on the pass and the sample alone, so answers do not depend on the batch size. */
static lace_status prepare(void *context, lace_slot *slot, int64_t number) {
    lace_sweep *sweep = context;
    const int64_t first = number / sweep->repeat * sweep->batch_size;
    const int32_t count = (int32_t)LACE_MIN(sweep->batch_size, sweep->count - first);
    const lace_pass pass = {.draw = number % sweep->repeat,
                            .layer = sweep->layer_number,
                            .by_site = sweep->kind == LACE_ROW_PER_SITE};
    for (int32_t i = 0; i < count; i++) {
        const int64_t place = sweep->first + first + i;
        slot->indices[i] = sweep->samples ? sweep->samples[place] : place;
        slot->keys[i] = lace_key(lace_key(~sweep->job->compute.seed, pass.draw), slot->indices[i]);
    }
    /* Only the points of a cloud can be told apart again after augmentation. */
    const bool traceable = sweep->kind == LACE_ROW_PER_SAMPLE || sweep->by_point;
    LACE_TRY(lace_slot_fill(slot, count, pass.draw > 0 && traceable));
    return lace_slot_blame(slot, sweep->dataset,
                           feed_batch(sweep, slot->feed, slot->filled.batch, &pass));
}

/* Points `*array` at a copy of itself. */
static lace_status keep(lace_pool *pool, void *array, int64_t count, size_t item_bytes) {
    const void **address = array;
    if (!*address) return LACE_OK;
    void *copy = lace_pool_take(pool, count, item_bytes);
    if (!copy) return LACE_ERROR_MEMORY;
    *address = memcpy(copy, *address, count * item_bytes);
    return LACE_OK;
}

/* The slot goes back to the pipeline before the other passes arrive. */
static lace_status keep_plain_pass(lace_sweep *sweep, const lace_answers *answers) {
    lace_answers *plain = &sweep->plain;
    lace_pool *pool = &sweep->pool;
    const int64_t targets = answers->label_rows * sweep->dataset->encoder->target_count;
    *plain = *answers;
    lace_pool_reset(pool);
    LACE_TRY(keep(pool, &plain->indices, plain->samples, sizeof(int64_t)));
    LACE_TRY(keep(pool, &plain->first_row, plain->samples + 1, sizeof(int64_t)));
    LACE_TRY(keep(pool, &plain->file_rows, plain->first_row[plain->samples], sizeof(int64_t)));
    LACE_TRY(keep(pool, &plain->labels, plain->label_rows, sizeof(int32_t)));
    LACE_TRY(keep(pool, &plain->weights, plain->label_rows, sizeof(float)));
    LACE_TRY(keep(pool, &plain->targets, targets, sizeof(float)));
    LACE_TAKE(pool, sweep->sums, plain->rows * plain->channels);
    LACE_TAKE(pool, sweep->passes, plain->rows);
    memset(sweep->sums, 0, plain->rows * plain->channels * sizeof *sweep->sums);
    memset(sweep->passes, 0, plain->rows * sizeof *sweep->passes);
    return LACE_OK;
}

static void add_row(lace_sweep *sweep, int64_t plain_row, const lace_answers *pass, int64_t row) {
    for (int32_t c = 0; c < pass->channels; c++)
        sweep->sums[plain_row * pass->channels + c] += pass->values[row * pass->channels + c];
    sweep->passes[plain_row]++;
}

/* Augmentation may have cropped rows away; those left are still in the file's order. */
static void add_pass(lace_sweep *sweep, const lace_answers *pass) {
    const lace_answers *plain = &sweep->plain;
    for (int32_t sample = 0; sample < pass->samples; sample++) {
        if (pass->kind == LACE_ROW_PER_SAMPLE) {
            add_row(sweep, sample, pass, sample);
            continue;
        }
        int64_t match = plain->first_row[sample];
        const int64_t end = plain->first_row[sample + 1];
        for (int64_t row = pass->first_row[sample]; row < pass->first_row[sample + 1]; row++) {
            while (match < end && plain->file_rows[match] < pass->file_rows[row]) match++;
            if (match < end && plain->file_rows[match] == pass->file_rows[row])
                add_row(sweep, match++, pass, row);
        }
    }
}

static lace_status average(lace_sweep *sweep, const lace_answers *answers, int64_t pass) {
    if (pass == 0) LACE_TRY(keep_plain_pass(sweep, answers));
    add_pass(sweep, answers);
    if (pass + 1 < sweep->repeat) return LACE_OK;

    lace_answers *plain = &sweep->plain;
    float *means = NULL;
    LACE_TAKE(&sweep->pool, means, plain->rows * plain->channels);
    for (int64_t row = 0; row < plain->rows; row++)
        for (int64_t at = row * plain->channels; at < (row + 1) * plain->channels; at++)
            means[at] = (float)(sweep->sums[at] / sweep->passes[row]);
    plain->values = means;
    return sweep->take(sweep->context, plain);
}

static lace_status take_with_sites(lace_sweep *sweep, lace_feed *feed, lace_answers answers) {
    int32_t *coords = NULL;
    LACE_TRY(lace_feed_sites(feed, sweep->layer_number, &coords, &answers.rows));
    answers.coords = coords;
    const lace_status status = sweep->take(sweep->context, &answers);
    lace_free(coords);
    return status;
}

static lace_status consume(void *context, lace_slot *slot, int64_t number) {
    lace_sweep *sweep = context;
    lace_output output = {.size = sizeof output};
    LACE_TRY(lace_engine_predict(sweep->engine, slot->feed, &output));
    const lace_batch *batch = &slot->filled.batch;
    const lace_answers answers = {.kind = sweep->kind,
                                  .rows = output.rows,
                                  .channels = output.channels,
                                  .values = output.values,
                                  .samples = batch->samples,
                                  .indices = slot->indices,
                                  .first_row = slot->filled.first_row,
                                  .file_rows = slot->filled.file_rows,
                                  .dropped = slot->filled.dropped,
                                  .label_rows = batch->label_rows,
                                  .labels = batch->labels,
                                  .targets = batch->targets,
                                  .weights = batch->weights};
    if (sweep->kind == LACE_ROW_PER_SITE)
        LACE_TRY(take_with_sites(sweep, slot->feed, answers));
    else if (sweep->repeat > 1)
        LACE_TRY(average(sweep, &answers, number % sweep->repeat));
    else
        LACE_TRY(sweep->take(sweep->context, &answers));

    if (!lace_job_due(sweep->job)) return LACE_OK;
    const int64_t done = LACE_MIN((number + 1) * sweep->batch_size / sweep->repeat, sweep->count);
    return lace_job_report(sweep->job, sweep->stage, done, sweep->count, NULL);
}

lace_status lace_sweep_run(lace_sweep *sweep, lace_answers_task *take, void *context) {
    sweep->take = take;
    sweep->context = context;
    sweep->beyond = 0;
    const int64_t passes = lace_divide_up(sweep->count, sweep->batch_size) * sweep->repeat;
    return lace_pipeline_run(sweep->pipeline, 0, passes, prepare, consume, sweep);
}

static lace_status score(void *scores, const lace_answers *answers) {
    return lace_scores_add(scores, answers);
}

lace_status lace_sweep_score(lace_sweep *sweep, lace_scores *scores, int32_t top_k) {
    LACE_TRY(lace_scores_begin(scores, &sweep->job->run, sweep->dataset, top_k));
    return lace_sweep_run(sweep, score, scores);
}
