#include "commands/sweep.h"

#include "data/encoders/cloud_encoder.h"
#include "net/batch.h"
#include "train/settings.h"

#include <string.h>

static lace_status choose_layer(lace_sweep *sweep) {
    const lace_model *model = sweep->dataset->model;
    const int32_t number = lace_model_find_layer(model, sweep->layer);
    if (number < 0)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "the model has no layer \"%s\"; `info` lists them",
                         sweep->layer);
    const lace_layer_info layer = lace_model_layer(model, number);
    const lace_answer_rows kind = layer.per_sample       ? LACE_ROW_PER_SAMPLE
                                  : layer.on_input_sites ? LACE_ROW_PER_INPUT
                                                         : LACE_ROW_PER_SITE;
    *sweep->heads = (lace_head){-1, NULL, kind, layer.channels, layer.field.dims};
    *sweep->requests = (lace_request){number, kind == LACE_ROW_PER_SITE};
    return LACE_OK;
}

static lace_status choose_heads(lace_sweep *sweep) {
    static const lace_answer_rows kinds[] = {[LACE_ROWS_POINTS] = LACE_ROW_PER_INPUT,
                                             [LACE_ROWS_SAMPLES] = LACE_ROW_PER_SAMPLE,
                                             [LACE_ROWS_SITES] = LACE_ROW_PER_SITE};
    const lace_model *model = sweep->dataset->model;
    const lace_model_info *info = lace_model_describe(model);
    const bool by_loss = sweep->dataset->labelled;
    const int32_t count = sweep->layer ? 1 : by_loss ? info->loss_count : info->output_count;
    LACE_TAKE(&sweep->memory, sweep->heads, count);
    LACE_TAKE(&sweep->memory, sweep->requests, count);
    LACE_TAKE(&sweep->memory, sweep->outputs, count);
    LACE_TAKE(&sweep->memory, sweep->answers, count);
    LACE_TAKE(&sweep->memory, sweep->plain, count);
    sweep->head_count = count;
    if (sweep->layer) return choose_layer(sweep);
    for (int32_t i = 0; i < count; i++) {
        const lace_loss_info *loss = by_loss ? lace_model_loss(model, i) : NULL;
        const int32_t index = loss ? loss->output : i;
        const lace_output_info *output = lace_model_output(model, index);
        sweep->heads[i] = (lace_head){index, loss, kinds[output->rows], output->channels,
                                      lace_model_layer(model, output->layer).field.dims};
        sweep->requests[i] = (lace_request){.sites_of = loss ? loss->sites_of : 0,
                                            .layer = output->layer,
                                            .by_site = output->rows == LACE_ROWS_SITES};
    }
    return LACE_OK;
}

bool lace_sweep_has(const lace_sweep *sweep, lace_answer_rows kind) {
    for (int32_t i = 0; i < sweep->head_count; i++)
        if (sweep->heads[i].kind == kind) return true;
    return false;
}

static bool is_per_sample(const lace_sweep *sweep) {
    return !lace_sweep_has(sweep, LACE_ROW_PER_INPUT) && !lace_sweep_has(sweep, LACE_ROW_PER_SITE);
}

lace_status lace_sweep_open(lace_sweep *sweep) {
    if (sweep->repeat < 0) return LACE_FAIL(LACE_ERROR_ARGUMENT, "the repeat count is negative");
    sweep->repeat = LACE_MAX(sweep->repeat, 1);
    LACE_TRY(choose_heads(sweep));
    for (int32_t i = 0; sweep->repeat > 1 && i < sweep->head_count; i++)
        if (sweep->heads[i].kind == LACE_ROW_PER_SITE)
            return LACE_FAIL(
                LACE_ERROR_ARGUMENT,
                "passes cannot be averaged at layer \"%s\", whose sites may differ",
                lace_model_layer(sweep->dataset->model, sweep->requests[i].layer).name);
    lace_train_settings settings;
    LACE_TRY(lace_train_settings_read(sweep->dataset->model, &settings));
    /* One scene is work enough, and more could be too much for memory. */
    const lace_dataset *dataset = sweep->dataset;
    const bool scenes = !is_per_sample(sweep) && lace_encodes_clouds(dataset->encoder);
    sweep->batch_size =
        scenes ? 1 : (int32_t)LACE_MAX(LACE_MIN(settings.batch_size, sweep->count), 1);
    sweep->by_point = scenes && lace_sweep_has(sweep, LACE_ROW_PER_INPUT);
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
    lace_pool_free(&sweep->memory);
}

static lace_status feed_batch(lace_sweep *sweep, lace_feed *feed, lace_batch inputs,
                              const lace_pass *pass) {
    inputs.label_rows = 0;
    inputs.labels = NULL;
    inputs.targets = inputs.weights = NULL;
    lace_pool folded = {0};
    int64_t beyond = 0;
    lace_status status =
        sweep->by_point ? lace_dataset_fold(&sweep->answering, &folded, &inputs, &beyond) : LACE_OK;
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
                            .requests = sweep->requests,
                            .request_count = sweep->head_count};
    for (int32_t i = 0; i < count; i++) {
        const int64_t place = sweep->first + first + i;
        slot->indices[i] = sweep->samples ? sweep->samples[place] : place;
        slot->keys[i] = lace_key(lace_key(~sweep->job->compute.seed, pass.draw), slot->indices[i]);
    }
    /* Only the points of a cloud can be told apart again after augmentation. */
    const bool traceable = is_per_sample(sweep) || sweep->by_point;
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
static lace_status keep_plain_pass(lace_pool *pool, lace_head *head, lace_answers *plain) {
    LACE_TRY(keep(pool, &plain->indices, plain->samples, sizeof(int64_t)));
    LACE_TRY(keep(pool, &plain->first_row, plain->samples + 1, sizeof(int64_t)));
    LACE_TRY(keep(pool, &plain->file_rows, plain->first_row[plain->samples], sizeof(int64_t)));
    LACE_TRY(keep(pool, &plain->labels, plain->label_rows, sizeof(int32_t)));
    LACE_TRY(keep(pool, &plain->weights, plain->label_rows, sizeof(float)));
    LACE_TRY(keep(pool, &plain->targets, plain->label_rows * plain->channels, sizeof(float)));
    LACE_TAKE(pool, head->sums, plain->rows * plain->channels);
    LACE_TAKE(pool, head->passes, plain->rows);
    memset(head->sums, 0, plain->rows * plain->channels * sizeof *head->sums);
    memset(head->passes, 0, plain->rows * sizeof *head->passes);
    return LACE_OK;
}

static void add_row(lace_head *head, int64_t plain_row, const lace_answers *pass, int64_t row) {
    for (int32_t c = 0; c < pass->channels; c++)
        head->sums[plain_row * pass->channels + c] += pass->values[row * pass->channels + c];
    head->passes[plain_row]++;
}

/* Augmentation may have cropped rows away; those left are still in the file's order. */
static void add_pass(lace_head *head, const lace_answers *plain, const lace_answers *pass) {
    for (int32_t sample = 0; sample < pass->samples; sample++) {
        if (pass->kind == LACE_ROW_PER_SAMPLE) {
            add_row(head, sample, pass, sample);
            continue;
        }
        int64_t match = plain->first_row[sample];
        const int64_t end = plain->first_row[sample + 1];
        for (int64_t row = pass->first_row[sample]; row < pass->first_row[sample + 1]; row++) {
            while (match < end && plain->file_rows[match] < pass->file_rows[row]) match++;
            if (match < end && plain->file_rows[match] == pass->file_rows[row])
                add_row(head, match++, pass, row);
        }
    }
}

static lace_status average(lace_sweep *sweep, int64_t pass) {
    const bool last = pass + 1 == sweep->repeat;
    if (pass == 0) lace_pool_reset(&sweep->pool);
    for (int32_t i = 0; i < sweep->head_count; i++) {
        lace_head *head = &sweep->heads[i];
        lace_answers *plain = &sweep->plain[i];
        if (pass == 0) {
            *plain = sweep->answers[i];
            LACE_TRY(keep_plain_pass(&sweep->pool, head, plain));
        }
        add_pass(head, plain, &sweep->answers[i]);
        if (!last) continue;
        float *means = NULL;
        LACE_TAKE(&sweep->pool, means, plain->rows * plain->channels);
        for (int64_t row = 0; row < plain->rows; row++)
            for (int64_t at = row * plain->channels; at < (row + 1) * plain->channels; at++)
                means[at] = (float)(head->sums[at] / head->passes[row]);
        plain->values = means;
    }
    return last ? sweep->take(sweep->context, sweep->plain) : LACE_OK;
}

static void attach_labels(const lace_loss_info *loss, const lace_batch *batch,
                          lace_answers *answers) {
    answers->label_rows = answers->rows;
    if (!loss->labels) {
        answers->labels = batch->labels;
        answers->targets = batch->targets;
        answers->weights = batch->weights;
        return;
    }
    const lace_view *labels = lace_batch_find(batch, loss->labels, "");
    const lace_view *weights = lace_batch_find(batch, loss->labels, ".weights");
    answers->labels = labels->type == LACE_ARRAY_INT32 ? labels->data : NULL;
    answers->targets = answers->labels ? NULL : labels->data;
    answers->weights = weights ? weights->data : NULL;
}

/* Labels each site by whether the layer that the loss names has it. Both lists are in order. */
static lace_status label_sites(lace_feed *feed, const lace_head *head, lace_answers *answers) {
    const int64_t width = 1 + head->dims;
    int32_t *labels = NULL, *truth = NULL;
    int64_t count = 0;
    LACE_TAKE(&feed->device.host, labels, answers->rows);
    LACE_TRY(lace_feed_sites(feed, head->loss->sites_of - 1, &truth, &count));
    while (count > 0 && truth[(count - 1) * width] >= answers->samples) count--;
    answers->missed = count;
    for (int64_t row = 0, next = 0; row < answers->rows;) {
        /* NOLINTBEGIN(*.NullDereference): rows have coordinates */
        const int32_t *own = answers->coords + row * width, *other = truth + next * width;
        int64_t column = 0;
        while (next < count && column < width && own[column] == other[column]) column++;
        const bool found = column == width;
        const bool behind = next < count && !found && other[column] < own[column];
        /* NOLINTEND(*.NullDereference) */
        if (!behind) labels[row++] = found;
        next += found || behind;
        answers->missed -= found;
    }
    answers->labels = labels;
    answers->label_rows = answers->rows;
    lace_free(truth);
    return LACE_OK;
}

/* Copies of the field come after the samples, and count only for their points. */
static lace_status collect(lace_sweep *sweep, const lace_slot *slot, int32_t index) {
    const lace_head *head = &sweep->heads[index];
    const lace_batch *batch = &slot->filled.batch;
    lace_answers *answers = &sweep->answers[index];
    *answers = (lace_answers){
        .kind = head->kind,
        .rows = head->kind == LACE_ROW_PER_SAMPLE ? batch->samples : sweep->outputs[index].rows,
        .channels = head->channels,
        .values = sweep->outputs[index].values,
        .samples = batch->samples,
        .indices = slot->indices,
        .first_row = slot->filled.first_row,
        .file_rows = slot->filled.file_rows,
        .dropped = slot->filled.dropped};
    if (head->kind == LACE_ROW_PER_SITE) {
        LACE_TRY(lace_feed_sites(slot->feed, sweep->requests[index].layer,
                                 (int32_t **)&answers->coords, &answers->rows));
        while (answers->rows > 0 &&
               answers->coords[(answers->rows - 1) * (1 + head->dims)] >= batch->samples)
            answers->rows--;
        if (head->loss) return label_sites(slot->feed, head, answers);
    }
    if (head->loss) attach_labels(head->loss, batch, answers);
    return LACE_OK;
}

static lace_status consume(void *context, lace_slot *slot, int64_t number) {
    lace_sweep *sweep = context;
    lace_status status = lace_engine_predict(sweep->engine, slot->feed, sweep->outputs);
    int32_t collected = 0;
    while (status == LACE_OK && collected < sweep->head_count)
        status = collect(sweep, slot, collected++);
    if (status == LACE_OK)
        status = sweep->repeat > 1 ? average(sweep, number % sweep->repeat)
                                   : sweep->take(sweep->context, sweep->answers);
    while (collected > 0) lace_free((void *)sweep->answers[--collected].coords);
    LACE_TRY(status);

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

typedef struct scoring {
    const lace_sweep *sweep;
    lace_scorecard *card;
} scoring;

static lace_status score(void *context, const lace_answers *answers) {
    const lace_sweep *sweep = ((scoring *)context)->sweep;
    if (sweep->picture && sweep->by_point && sweep->heads->output == 0 &&
        answers->kind == LACE_ROW_PER_INPUT && answers->labels)
        LACE_TRY(lace_cloud_picture_add(sweep->picture, sweep->dataset, answers));
    return lace_scorecard_add(((scoring *)context)->card, answers);
}

lace_status lace_sweep_score(lace_sweep *sweep, lace_scorecard *card, int32_t top_k) {
    LACE_TRY(lace_scorecard_begin(card, &sweep->job->run, sweep->dataset, top_k));
    return lace_sweep_run(sweep, score, &(scoring){sweep, card});
}
