/* The phases of a run. Each has its own settings, and its own engine and learner on the device. */
#include "commands/train/training.h"

#include "commands/train/tuning.h"

#include <string.h>
#include <zlib.h>

static int32_t later_phases(const lace_training *training) {
    return (int32_t)json_array_size(training->settings.phases);
}

static lace_status model_of_phase(const lace_training *training, int32_t phase, const float *values,
                                  lace_model **model) {
    const char *freeze = training->options.freeze;
    const json_t *first = lace_model_json(training->train.model);
    if (phase == 0 && !freeze) return *model = lace_model_retain(training->train.model), LACE_OK;
    json_t *network = NULL;
    lace_status status = phase ? lace_phase_network(first, phase, &network)
                               : lace_json_made(network = json_deep_copy(first));
    if (status == LACE_OK && freeze) status = lace_freeze_layers(network, freeze);
    if (status == LACE_OK) status = lace_model_with_values(network, values, model);
    json_decref(network);
    return status;
}

static lace_status enter_phase(lace_training *training, int32_t phase, const float *values) {
    const lace_train_settings *settings = &training->settings;
    lace_model *model = NULL;
    LACE_TRY(model_of_phase(training, phase, values, &model));
    lace_model_free(training->phase_model);
    training->phase_model = model;
    LACE_TRY(lace_train_settings_read(model, &training->settings));
    if (settings->patience > 0 && settings->validation == 0)
        return LACE_FAIL(LACE_ERROR_DATA, "train: \"patience\" needs a \"validation\" share");
    LACE_TRY(lace_training_plan(training));
    const int64_t steps = settings->epochs * training->steps_per_epoch;
    if (steps > 0 && steps < settings->accumulate)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "train: \"accumulate\" is %d, but there are only %lld batches, so no "
                         "weight would change",
                         settings->accumulate, (long long)steps);
    return LACE_OK;
}

lace_status lace_training_plan_phases(lace_training *training) {
    const float *values = lace_model_values(training->train.model);
    const int32_t last = later_phases(training);
    for (int32_t phase = 0; phase <= last; phase++) {
        const lace_status status = enter_phase(training, phase, values);
        if (phase == 0) LACE_TRY(status);
        LACE_TRY_IN(status, "%s: phase %d", training->blueprint.name, phase + 1);
        training->most_epochs += training->settings.epochs;
    }
    return training->phase == last ? LACE_OK : enter_phase(training, training->phase, values);
}

lace_sweep lace_training_sweep(lace_training *training, bool test) {
    return (lace_sweep){.job = training->job,
                        .engine = training->engine,
                        .dataset = test ? &training->test : &training->train,
                        .stage = test ? "test" : "validate",
                        .samples = test ? NULL : training->samples + training->sample_count,
                        .count = test ? training->test.source->count : training->held_out};
}

static lace_status open_own_part(lace_training *training, bool test, lace_sweep *sweep) {
    const lace_team *team = &training->team;
    *sweep = lace_training_sweep(training, test);
    sweep->first = lace_team_part(team, team->rank, sweep->count);
    sweep->count = lace_team_part(team, team->rank + 1, sweep->count) - sweep->first;
    return lace_sweep_open(sweep);
}

/* Processes that disagree would wait for each other for ever, or drift apart. */
static lace_status check_same_as_first(lace_training *training) {
    const lace_device *device = lace_engine_device(training->engine);
    const char *network = lace_model_network(training->train.model);
    const uint64_t own[] = {
        crc32_z(0, (const Bytef *)network, strlen(network)),
        training->job->compute.seed,
        json_integer_value(json_object_get(training->identity, "training data")),
        json_integer_value(json_object_get(training->identity, "test data")),
        device->backend->on_host,
        device->precision};
    static const char *const names[] = {"network",   "seed",   "training data",
                                        "test data", "device", "precision"};
    uint64_t first[LACE_COUNT_OF(own)];
    memcpy(first, own, sizeof own);
    LACE_TRY(lace_team_broadcast(&training->team, first, sizeof first));
    for (int i = 0; i < LACE_COUNT_OF(own); i++)
        if (own[i] != first[i])
            return LACE_FAIL(LACE_ERROR_DATA, "differs from rank 0 in its %s", names[i]);
    return LACE_OK;
}

static lace_status join_exchange(lace_training *training) {
    LACE_TRY(check_same_as_first(training));
    LACE_TRY(lace_exchange_create(&training->team, training->engine, &training->job->warnings,
                                  &training->exchange));
    lace_learner_share(training->learner, training->exchange);
    return lace_exchange_weights(training->exchange);
}

lace_status lace_training_open_device(lace_training *training) {
    const int32_t own_samples = (int32_t)lace_divide_up(training->batch_size, training->team.size);
    LACE_TRY(lace_engine_create(training->phase_model, &training->job->compute, &training->engine));
    LACE_TRY_IN(lace_learner_create(training->engine, &training->learner), "%s",
                training->blueprint.name);
    if (training->team.mpi) LACE_TRY(join_exchange(training));
    LACE_TRY(
        lace_pipeline_create(training->engine, &training->train, own_samples, &training->pipeline));
    if (training->held_out) LACE_TRY(open_own_part(training, false, &training->validation));
    return training->test.source ? open_own_part(training, true, &training->testing) : LACE_OK;
}

void lace_training_close_device(lace_training *training) {
    lace_exchange_free(training->exchange);
    lace_sweep_close(&training->validation);
    lace_sweep_close(&training->testing);
    lace_pipeline_free(training->pipeline);
    lace_learner_free(training->learner);
    lace_engine_free(training->engine);
    training->exchange = NULL;
    training->pipeline = NULL;
    training->learner = NULL;
    training->engine = NULL;
}

lace_status lace_training_next_phase(lace_training *training) {
    lace_model *present = NULL;
    LACE_TRY(lace_training_model(training, &present));
    lace_training_close_device(training);
    training->phase++;
    training->first_epoch = lace_epochs_done(training);
    training->first_step = training->step;
    const lace_status status = enter_phase(
        training, training->phase, training->best ? training->best : lace_model_values(present));
    lace_model_free(present);
    LACE_TRY(status);
    if (!training->settings.patience) {
        lace_free(training->best);
        training->best = NULL;
        training->best_epoch = 0;
    }
    return lace_training_open_device(training);
}

bool lace_training_over(const lace_training *training) {
    return training->phase == later_phases(training) && lace_training_phase_over(training);
}
