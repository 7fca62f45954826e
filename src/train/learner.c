/* A learner's life and its steps. */
#include "train/learning.h"

/* fp16 gradients start scaled by this; the scale then follows the overflows. */
static const float FIRST_LOSS_SCALE = 1024, SMALLEST_LOSS_SCALE = 0x1p-10F;

static size_t array_bytes(const lace_learner *learner) {
    return (size_t)learner->engine->model->info.value_count * sizeof(float);
}

static lace_status take_zeros(lace_learner *learner, bool needed, float **array) {
    lace_engine *engine = learner->engine;
    if (!needed) return LACE_OK;
    LACE_TAKE(&engine->lasting, *array, engine->model->info.value_count);
    return engine->device.backend->zero(&engine->device, *array, array_bytes(learner));
}

static lace_status put_tally(lace_learner *learner, const lace_tally *tally) {
    lace_device *device = &learner->engine->device;
    return device->backend->upload(device, learner->tally, tally, sizeof *tally);
}

static lace_status start(lace_learner *learner) {
    lace_engine *engine = learner->engine;
    const lace_train_settings *settings = &learner->settings;
    LACE_TRY(lace_train_settings_read(engine->model, &learner->settings));
    LACE_TRY(lace_engine_own_weights(engine));
    LACE_NEW(learner->parts, engine->model->info.tensor_count);
    LACE_NEW(learner->part_layers, engine->model->info.tensor_count);
    LACE_TRY(take_zeros(learner, true, &learner->gradients));
    LACE_TRY(take_zeros(learner, settings->accumulate > 1, &learner->accumulated));
    LACE_TRY(take_zeros(learner, true, &learner->first));
    LACE_TRY(take_zeros(learner, settings->optimizer > LACE_NAG, &learner->second));
    LACE_TAKE(&engine->lasting, learner->tally, 1);
    learner->scales_loss = engine->device.dtype == LACE_F16;
    return put_tally(learner,
                     &(lace_tally){.loss_scale = learner->scales_loss ? FIRST_LOSS_SCALE : 1});
}

lace_status lace_learner_create(lace_engine *engine, lace_learner **learner) {
    LACE_NEW(*learner, 1);
    (*learner)->engine = engine;
    (*learner)->failed_step = -1;
    const lace_status status = start(*learner);
    if (status != LACE_OK) {
        lace_learner_free(*learner);
        *learner = NULL;
    }
    return status;
}

void lace_learner_free(lace_learner *learner) {
    if (!learner) return;
    const void *arrays[] = {learner->gradients, learner->accumulated, learner->first,
                            learner->second, learner->tally};
    for (int i = 0; i < LACE_COUNT_OF(arrays); i++)
        lace_pool_give(&learner->engine->lasting, arrays[i]);
    lace_free(learner->parts);
    lace_free(learner->part_layers);
    lace_free(learner);
}

void lace_learner_share(lace_learner *learner, lace_exchange *exchange) {
    learner->exchange = exchange;
}

lace_run lace_learner_run(const lace_learner *learner) {
    const bool shares = learner->exchange && learner->settings.share_batch_norm;
    return (lace_run){.gradients = learner->gradients,
                      .norm_sharing = shares ? lace_exchange_sharing(learner->exchange) : NULL};
}

lace_status lace_learner_sum(const lace_learner *learner, double *values, int64_t count) {
    return learner->exchange ? lace_team_sum(lace_exchange_team(learner->exchange), values, count)
                             : LACE_OK;
}

static lace_update_part describe_part(const lace_learner *learner, const lace_run *run,
                                      const lace_layer *layer, const lace_parameter *parameter) {
    const lace_train_settings *settings = &learner->settings;
    lace_update_part part = {.offset = parameter->offset,
                             .planes = 1,
                             .rows = lace_all_channels(1),
                             .columns = run->placements[layer->index].channels};
    if (parameter->role == LACE_PARAMETER_FILTER) {
        const lace_filter *filter = &run->filters[layer->index];
        part.planes = filter->taps;
        part.rows =
            filter->groups > 1 ? lace_all_channels(filter->in.total / filter->groups) : filter->in;
        part.l1 = (float)(layer->l1 < 0 ? settings->l1 : layer->l1);
        part.l2 = (float)(layer->l2 < 0 ? settings->l2 : layer->l2);
        part.weight_decay = (float)settings->weight_decay;
    } else if (parameter->role == LACE_PARAMETER_OFFSETS) {
        part.rows = lace_all_channels((int32_t)parameter->shape[0]);
        part.columns = lace_all_channels((int32_t)parameter->shape[1]);
        part.l2 = (float)layer->l2;
        part.row_share = lace_layer_constants(layer, run);
    }
    return part;
}

/* Lists the tensors that are learnt from the last to the first, the order in which their gradients
 * are made. */
static int32_t list_parts(lace_learner *learner, const lace_feed *feed, const lace_run *run) {
    int32_t count = 0;
    for (const lace_layer *layer = feed->wanted; layer > learner->engine->model->layers; layer--)
        for (int32_t i = layer->parameter_count - 1; i >= 0; i--) {
            if (!feed->stages[layer->index].head || layer->frozen ||
                layer->parameters[i].role == LACE_PARAMETER_FIXED)
                continue;
            learner->part_layers[count] = layer;
            learner->parts[count++] = describe_part(learner, run, layer, &layer->parameters[i]);
        }
    return count;
}

/* Each tensor's gradient goes to the other processes while those before it are being made. */
static lace_status backward(lace_learner *learner, lace_run *run, int32_t part_count) {
    if (!learner->exchange) return lace_tape_rewind(run);
    for (int32_t p = 0; p < part_count; p++) {
        const lace_update_part *part = &learner->parts[p];
        LACE_TRY(lace_tape_rewind_to(run, learner->part_layers[p]->index));
        LACE_TRY(
            lace_exchange_offer(learner->exchange, run->gradients, part->offset,
                                (int64_t)part->planes * part->rows.count * part->columns.count));
    }
    return lace_exchange_finish(learner->exchange, run->gradients);
}

static lace_status update(lace_learner *learner, const lace_feed *feed, const lace_run *run,
                          int32_t part_count, double rate) {
    const lace_train_settings *settings = &learner->settings;
    lace_device *device = run->device;
    if (learner->accumulated) {
        const uint64_t turn = feed->pass.draw % (uint64_t)settings->accumulate;
        if (turn == 0)
            LACE_TRY(device->backend->zero(device, learner->accumulated, array_bytes(learner)));
        LACE_TRY(device->backend->accumulate(device, learner->accumulated, learner->gradients,
                                             learner->engine->model->info.value_count));
        if (turn + 1 < (uint64_t)settings->accumulate) return LACE_OK;
    }
    const lace_update step = {.optimizer = settings->optimizer,
                              .rate = (float)rate,
                              .momentum = (float)settings->momentum,
                              .beta1 = (float)settings->beta1,
                              .beta2 = (float)settings->beta2,
                              .eps = (float)settings->eps,
                              .clip = (float)settings->clip,
                              .scale_loss = learner->scales_loss,
                              .weights = run->weights,
                              .first = learner->first,
                              .second = learner->second,
                              .gradients =
                                  learner->accumulated ? learner->accumulated : learner->gradients,
                              .parts = learner->parts,
                              .part_count = part_count,
                              .tally = learner->tally};
    return device->backend->update(device, &step);
}

static lace_status train(lace_learner *learner, lace_feed *feed, double rate) {
    lace_run run = lace_learner_run(learner);
    lace_tensor *output = NULL;
    learner->latest_step = (int64_t)feed->pass.draw;
    LACE_TRY(lace_engine_forward(learner->engine, feed, NULL, &run, &output));
    if (!output->wants_gradient)
        return LACE_FAIL(LACE_ERROR_DATA, "the network has no weights to learn");
    lace_loss loss = feed->loss;
    bool accumulate = false;
    double divisor = feed->loss_divisor;
    LACE_TRY(lace_learner_sum(learner, &divisor, 1));
    loss.factor = divisor > 0 ? (float)(1 / divisor / learner->settings.accumulate) : 0;
    loss.x = output->values;
    LACE_TRY(lace_tensor_gradient(&run, output, &loss.dx, &accumulate));
    LACE_TRY(run.device->backend->loss(run.device, &loss));
    lace_tensor_release(&run, output);
    const int32_t part_count = list_parts(learner, feed, &run);
    LACE_TRY(backward(learner, &run, part_count));
    return update(learner, feed, &run, part_count, rate);
}

lace_status lace_learner_step(lace_learner *learner, lace_feed *feed, double rate) {
    return lace_engine_finish(learner->engine, feed, train(learner, feed, rate));
}

static lace_status get_tally(lace_learner *learner, lace_tally *tally) {
    lace_device *device = &learner->engine->device;
    return device->backend->download(device, tally, learner->tally, sizeof *tally);
}

/* With loss scaling a few steps are meant to overflow, so only a long row of them is a failure. */
static lace_status check_divergence(lace_learner *learner, const lace_tally *tally) {
    const int32_t batches = learner->settings.accumulate;
    const int64_t latest = learner->latest_step / batches * batches;
    if (learner->scales_loss ? tally->loss_scale < SMALLEST_LOSS_SCALE : tally->skipped > 0) {
        const lace_layer *layer = learner->part_layers[LACE_MAX(tally->first_bad_part, 0)];
        learner->failed_step = learner->scales_loss ? latest : tally->first_bad_step * batches;
        return LACE_FAIL(
            LACE_ERROR_DIVERGED, "step %lld: the gradient of layer \"%s\" is no longer finite; %s",
            (long long)learner->failed_step + 1, layer ? layer->name : "?", LACE_DIVERGENCE_ADVICE);
    }
    if (learner->scales_loss || isfinite(tally->loss)) return LACE_OK;
    learner->failed_step = latest;
    return LACE_FAIL(LACE_ERROR_DIVERGED,
                     "by step %lld, the loss of layer \"%s\" is no longer finite; %s",
                     (long long)learner->latest_step + 1,
                     lace_model_last(learner->engine->model)->name, LACE_DIVERGENCE_ADVICE);
}

int64_t lace_learner_failed_step(const lace_learner *learner) { return learner->failed_step; }

lace_status lace_learner_tally(lace_learner *learner, lace_tally *tally) {
    LACE_TRY(get_tally(learner, tally));
    double sums[] = {tally->loss, tally->weight, tally->items, tally->mistakes};
    LACE_TRY(lace_learner_sum(learner, sums, LACE_COUNT_OF(sums)));
    tally->loss = sums[0];
    tally->weight = sums[1];
    tally->items = sums[2];
    tally->mistakes = sums[3];
    LACE_TRY(check_divergence(learner, tally));
    lace_tally cleared = *tally;
    cleared.loss = cleared.weight = cleared.items = cleared.mistakes = 0;
    return put_tally(learner, &cleared);
}

/* The state is these counters, each split into pieces that a float holds exactly, and then the
 * arrays in use. */
enum { LOSS_SCALE, GOOD_STREAK, UPDATES_LOW, UPDATES_HIGH, COUNTERS };
enum { PIECE = 1 << 24, MOST_ARRAYS = 3 };

static int list_state(const lace_learner *learner, float **arrays) {
    int count = 0;
    arrays[count++] = learner->first;
    if (learner->second) arrays[count++] = learner->second;
    if (learner->accumulated) arrays[count++] = learner->accumulated;
    return count;
}

int64_t lace_learner_state_count(const lace_learner *learner) {
    float *arrays[MOST_ARRAYS];
    return COUNTERS + list_state(learner, arrays) * learner->engine->model->info.value_count;
}

lace_status lace_learner_state_get(lace_learner *learner, float *state) {
    lace_device *device = &learner->engine->device;
    lace_tally tally;
    LACE_TRY(get_tally(learner, &tally));
    const int64_t high = tally.updates / PIECE;
    state[LOSS_SCALE] = tally.loss_scale;
    state[GOOD_STREAK] = (float)tally.good_streak;
    state[UPDATES_LOW] = (float)(tally.updates % PIECE);
    state[UPDATES_HIGH] = (float)high;
    float *arrays[MOST_ARRAYS];
    const int count = list_state(learner, arrays);
    for (int i = 0; i < count; i++)
        LACE_TRY(device->backend->download(device,
                                           (char *)(state + COUNTERS) + i * array_bytes(learner),
                                           arrays[i], array_bytes(learner)));
    return LACE_OK;
}

lace_status lace_learner_state_set(lace_learner *learner, const float *state) {
    lace_device *device = &learner->engine->device;
    for (int i = 0; i < COUNTERS; i++)
        if (!(state[i] >= 0 && state[i] <= PIECE))
            return LACE_FAIL(LACE_ERROR_DATA, "the optimiser's counters are damaged");
    const lace_tally tally = {.updates = (int64_t)state[UPDATES_HIGH] * PIECE +
                                         (int64_t)state[UPDATES_LOW],
                              .good_streak = (int32_t)state[GOOD_STREAK],
                              .loss_scale = learner->scales_loss ? state[LOSS_SCALE] : 1};
    float *arrays[MOST_ARRAYS];
    const int count = list_state(learner, arrays);
    for (int i = 0; i < count; i++)
        LACE_TRY(device->backend->upload(
            device, arrays[i], (const char *)(state + COUNTERS) + i * array_bytes(learner),
            array_bytes(learner)));
    return put_tally(learner, &tally);
}
