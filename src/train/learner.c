#include "train/learner.h"

#include "backend/lovasz.h"
#include "geometry/sets.h"
#include "net/backward.h"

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

static size_t tally_bytes(const lace_learner *learner) {
    return (size_t)learner->engine->model->info.loss_count * sizeof(lace_tally);
}

/* Sets the first loss's tally, and empties the others. */
static lace_status put_tallies(lace_learner *learner, const lace_tally *first) {
    lace_device *device = &learner->engine->device;
    if (tally_bytes(learner) > sizeof *first)
        LACE_TRY(device->backend->zero(device, learner->tallies, tally_bytes(learner)));
    return device->backend->upload(device, learner->tallies, first, sizeof *first);
}

/* Weights that no gradient reaches would stay as they were drawn, and nobody would know. */
static lace_status check_reached(const lace_model *model, bool *reached) {
    if (!model->info.loss_count)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "there is no loss to train on: an output of sites needs an entry "
                         "with \"sites_of\" under \"losses\"");
    for (int32_t i = 0; i < model->info.loss_count; i++)
        reached[lace_output_layer(model, model->losses[i].output)->index] = true;
    lace_mark_gradient_flow(model, reached);
    for (const lace_layer *layer = lace_model_last(model); layer > model->layers; layer--)
        if (!reached[layer->index] && lace_layer_learns(layer))
            return LACE_FAIL(LACE_ERROR_DATA,
                             "no loss reaches layer \"%s\", so it would not learn; list it under "
                             "\"outputs\" with labels of its own, or mark it \"frozen\"",
                             layer->name);
    return LACE_OK;
}

static lace_status list_requests(lace_learner *learner) {
    const lace_model *model = learner->engine->model;
    bool *reached = NULL;
    LACE_NEW(reached, model->info.layer_count + 1);
    const lace_status status = check_reached(model, reached);
    lace_free(reached);
    LACE_TRY(status);
    LACE_NEW(learner->requests, model->info.loss_count);
    for (int32_t i = 0; i < model->info.loss_count; i++)
        learner->requests[i] = (lace_request){model->outputs[model->losses[i].output].layer,
                                              .logits = model->losses[i].kind != LACE_LOSS_SQUARED,
                                              .by_site = model->losses[i].on_sites,
                                              .sites_of = model->losses[i].sites_of};
    return LACE_OK;
}

static lace_status start(lace_learner *learner) {
    lace_engine *engine = learner->engine;
    const lace_model_info *info = &engine->model->info;
    const lace_train_settings *settings = &learner->settings;
    LACE_TRY(lace_train_settings_read(engine->model, &learner->settings));
    LACE_TRY(list_requests(learner));
    LACE_TRY(lace_engine_own_weights(engine));
    LACE_NEW(learner->parts, info->tensor_count);
    LACE_NEW(learner->part_layers, info->tensor_count);
    LACE_NEW(learner->gradient_table, info->tensor_count);
    LACE_NEW(learner->read_tallies, info->loss_count);
    LACE_TRY(take_zeros(learner, true, &learner->gradients));
    lace_engine_split(engine, learner->gradients, learner->gradient_table);
    LACE_TRY(take_zeros(learner, settings->accumulate > 1, &learner->accumulated));
    LACE_TRY(take_zeros(learner, true, &learner->first));
    LACE_TRY(take_zeros(learner, settings->optimizer > LACE_NAG, &learner->second));
    LACE_TAKE(&engine->lasting, learner->tallies, info->loss_count);
    learner->scales_loss = engine->device.dtype == LACE_F16;
    return put_tallies(learner,
                       &(lace_tally){.loss_scale = learner->scales_loss ? FIRST_LOSS_SCALE : 1});
}

lace_status lace_learner_create(lace_engine *engine, lace_learner **learner) {
    LACE_TRY(lace_model_need_floats(engine->model, "trained"));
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
                            learner->second, learner->tallies};
    for (int i = 0; i < LACE_COUNT_OF(arrays); i++)
        lace_pool_give(&learner->engine->lasting, arrays[i]);
    lace_free(learner->requests);
    lace_free(learner->gradient_table);
    lace_free(learner->read_tallies);
    lace_free(learner->parts);
    lace_free(learner->part_layers);
    lace_free(learner);
}

void lace_learner_share(lace_learner *learner, lace_exchange *exchange) {
    learner->exchange = exchange;
}

lace_run lace_learner_run(const lace_learner *learner) {
    const bool shares = learner->exchange && learner->settings.share_batch_norm;
    return (lace_run){.gradients = learner->gradient_table,
                      .norm_sharing = shares ? lace_exchange_sharing(learner->exchange) : NULL};
}

lace_status lace_learner_sum(const lace_learner *learner, double *values, int64_t count) {
    return learner->exchange ? lace_team_sum(lace_exchange_team(learner->exchange), values, count)
                             : LACE_OK;
}

static lace_update_part describe_part(const lace_learner *learner, const lace_run *run,
                                      const lace_layer *layer, const lace_parameter *parameter) {
    const lace_train_settings *settings = &learner->settings;
    lace_update_part part = lace_gradient_part(run, layer, parameter);
    if (parameter->role == LACE_PARAMETER_FILTER) {
        part.l1 = (float)(layer->l1 < 0 ? settings->l1 : layer->l1);
        part.l2 = (float)(layer->l2 < 0 ? settings->l2 : layer->l2);
        part.weight_decay = (float)settings->weight_decay;
    } else if (parameter->role == LACE_PARAMETER_OFFSETS) {
        part.l2 = (float)layer->l2;
        part.row_share = lace_layer_constants(layer, run);
    }
    return part;
}

/* Lists the tensors that are learnt from the last to the first, the order in which their gradients
 * are made. */
static int32_t list_parts(lace_learner *learner, const lace_feed *feed, const lace_run *run) {
    int32_t count = 0;
    for (const lace_layer *layer = feed->last; layer > learner->engine->model->layers; layer--)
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
            lace_exchange_offer(learner->exchange, learner->gradients, part->offset,
                                (int64_t)part->planes * part->rows.count * part->columns.count));
    }
    return lace_exchange_finish(learner->exchange, learner->gradients);
}

static lace_status update(lace_learner *learner, const lace_feed *feed, int32_t part_count,
                          double rate) {
    const lace_train_settings *settings = &learner->settings;
    lace_device *device = &learner->engine->device;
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
                              .weights = learner->engine->values,
                              .first = learner->first,
                              .second = learner->second,
                              .gradients =
                                  learner->accumulated ? learner->accumulated : learner->gradients,
                              .parts = learner->parts,
                              .part_count = part_count,
                              .tally = learner->tallies};
    return device->backend->update(device, &step);
}

/* Scores one loss, and seeds its output with the weighted gradient. */
static lace_status seed(lace_learner *learner, const lace_feed *feed, lace_run *run,
                        int32_t index) {
    lace_device *device = run->device;
    lace_tensor *output = learner->engine->results[index];
    lace_loss loss = feed->labels[index].loss;
    double divisor = feed->labels[index].divisor;
    const lace_loss_info *info = &learner->engine->model->losses[index];
    if (info->on_sites) {
        int32_t *marks = NULL;
        LACE_TAKE(&device->memory, marks, output->sites->count);
        LACE_TRY(
            lace_sites_mark(device, output->sites, feed->placements[info->sites_of].sites, marks));
        loss = (lace_loss){info->kind, .items = output->sites->count, .labels = marks};
        divisor = (double)loss.items;
    }
    LACE_TRY(lace_learner_sum(learner, &divisor, 1));
    loss.factor = divisor > 0 ? (float)(info->weight / divisor / learner->settings.accumulate) : 0;
    loss.x = output->values;
    loss.merge = feed->results[index].merge;
    loss.sites = output->sites->count;
    loss.tally = &learner->tallies[index];
    if (index > 0)
        LACE_TRY(device->backend->copy(device, &loss.tally->loss_scale,
                                       &learner->tallies->loss_scale, sizeof(float)));
    LACE_TRY(lace_matrix_take(device, loss.x.rows, loss.x.channels, &loss.dx));
    LACE_TRY(device->backend->loss(device, &loss));
    if (learner->settings.lovasz > 0 && loss.kind == LACE_LOSS_SOFTMAX) {
        /* Each process has the loss of its own part, and their gradients are summed. */
        const int32_t parts = learner->exchange ? lace_exchange_team(learner->exchange)->size : 1;
        LACE_TRY(lace_lovasz_add(device, &loss,
                                 (float)(learner->settings.lovasz * info->weight / parts /
                                         learner->settings.accumulate)));
    }
    LACE_TRY(lace_tensor_seed(run, output, loss.dx));
    lace_tensor_release(run, output);
    return LACE_OK;
}

static lace_status train(lace_learner *learner, lace_feed *feed, double rate) {
    lace_run run = lace_learner_run(learner);
    learner->latest_step = (int64_t)feed->pass.draw;
    LACE_TRY(lace_engine_forward(learner->engine, feed, NULL, &run));
    if (!run.tape) return LACE_FAIL(LACE_ERROR_DATA, "the network has no weights to learn");
    for (int32_t i = 0; i < feed->result_count; i++) LACE_TRY(seed(learner, feed, &run, i));
    const int32_t part_count = list_parts(learner, feed, &run);
    LACE_TRY(backward(learner, &run, part_count));
    return update(learner, feed, part_count, rate);
}

/* On few sites, a GPU runs a step's kernels faster than the host can launch them one by one. */
static lace_status train_in_burst(lace_learner *learner, lace_feed *feed, double rate) {
    enum { MOST_SITES = 1 << 16 };
    lace_device *device = &learner->engine->device;
    if (!device->backend->begin_burst || learner->exchange || !feed->ready ||
        feed->row_sites->count > MOST_SITES)
        return train(learner, feed, rate);
    LACE_TRY(device->backend->begin_burst(device));
    const lace_status status = train(learner, feed, rate);
    const lace_status ended = device->backend->end_burst(device);
    return status != LACE_OK ? status : ended;
}

lace_status lace_learner_step(lace_learner *learner, lace_feed *feed, double rate) {
    return lace_engine_finish(learner->engine, feed, train_in_burst(learner, feed, rate));
}

static lace_status read_tallies(lace_learner *learner) {
    lace_device *device = &learner->engine->device;
    return device->backend->download(device, learner->read_tallies, learner->tallies,
                                     tally_bytes(learner));
}

/* With loss scaling a few steps are meant to overflow, so only a long row of them is a failure. */
static lace_status check_divergence(lace_learner *learner) {
    const lace_model *model = learner->engine->model;
    const lace_tally *tally = learner->read_tallies;
    const int32_t batches = learner->settings.accumulate;
    const int64_t latest = learner->latest_step / batches * batches;
    if (learner->scales_loss ? tally->loss_scale < SMALLEST_LOSS_SCALE : tally->skipped > 0) {
        const lace_layer *layer = learner->part_layers[LACE_MAX(tally->first_bad_part, 0)];
        /* Without scaling, every update from the first bad one on has been skipped. */
        const int64_t first_bad = (learner->latest_step + 1) / batches - tally->skipped;
        learner->failed_step = learner->scales_loss ? latest : first_bad * batches;
        return LACE_FAIL(
            LACE_ERROR_DIVERGED, "step %lld: the gradient of layer \"%s\" is no longer finite; %s",
            (long long)learner->failed_step + 1, layer ? layer->name : "?", LACE_DIVERGENCE_ADVICE);
    }
    for (int32_t i = 0; !learner->scales_loss && i < model->info.loss_count; i++) {
        if (isfinite(tally[i].loss)) continue;
        learner->failed_step = latest;
        return LACE_FAIL(
            LACE_ERROR_DIVERGED, "by step %lld, the loss of layer \"%s\" is no longer finite; %s",
            (long long)learner->latest_step + 1,
            lace_output_layer(model, model->losses[i].output)->name, LACE_DIVERGENCE_ADVICE);
    }
    return LACE_OK;
}

int64_t lace_learner_failed_step(const lace_learner *learner) { return learner->failed_step; }

lace_status lace_learner_tally(lace_learner *learner, const lace_tally **tallies) {
    LACE_TRY(read_tallies(learner));
    for (int32_t i = 0; i < learner->engine->model->info.loss_count; i++) {
        lace_tally *tally = &learner->read_tallies[i];
        double sums[] = {tally->loss, tally->weight, tally->items, tally->mistakes};
        LACE_TRY(lace_learner_sum(learner, sums, LACE_COUNT_OF(sums)));
        tally->loss = sums[0];
        tally->weight = sums[1];
        tally->items = sums[2];
        tally->mistakes = sums[3];
    }
    *tallies = learner->read_tallies;
    LACE_TRY(check_divergence(learner));
    lace_tally cleared = **tallies;
    cleared.loss = cleared.weight = cleared.items = cleared.mistakes = 0;
    return put_tallies(learner, &cleared);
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
    LACE_TRY(read_tallies(learner));
    const lace_tally tally = *learner->read_tallies;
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
    return put_tallies(learner, &tally);
}
