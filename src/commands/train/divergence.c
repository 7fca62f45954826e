/* Telling an exploded loss from a noisy one, and keeping weights from before it.
 *
 * The loss is held against that of a network that has learnt nothing, never against its own lowest,
 * from which a healthy run may rise a long way. The first step's loss is a cheap guess at that
 * yardstick; it is measured over all the training samples before any run is failed. */
#include "commands/train/training.h"

#include <math.h>
#include <stdio.h>

/* Multiples of the yardstick. Runs recover from large spikes, so an epoch is allowed far more than
 * the final weights are. */
static const double MOST_FOR_EPOCH = 1e6, MOST_AT_END = 10;
/* A multiple of the lowest loss so far, up to which weights count as good. */
static const double NOISE = 2;

void lace_training_review(lace_training *training) {
    double lowest = training->yardstick;
    for (int32_t epoch = 0; epoch < lace_epochs_done(training); epoch++)
        lowest = fmin(lowest, lace_figure_get(json_array_get(training->history, epoch), "loss"));
    training->in_doubt = lace_training_loss(training) > lowest + (NOISE - 1) * fabs(lowest);
    if (training->in_doubt || !training->saved.model) return;
    lace_model_free(training->good.model);
    training->good = training->saved;
    lace_model_retain(training->good.model);
}

static lace_status score_training_data(lace_training *training, lace_engine *engine, double *loss) {
    lace_sweep sweep = {.job = training->job,
                        .engine = engine,
                        .dataset = &training->train,
                        .stage = "validate",
                        .samples = training->samples,
                        .count = training->sample_count};
    lace_scorecard card = {0};
    lace_status status = lace_sweep_open(&sweep);
    if (status == LACE_OK) status = lace_sweep_score(&sweep, &card, 0);
    if (status == LACE_OK) *loss = lace_scorecard_loss(&card);
    lace_scorecard_free(&card);
    lace_sweep_close(&sweep);
    return status;
}

static lace_status score_untrained(lace_training *training, double *loss) {
    lace_model *model = NULL;
    lace_engine *engine = NULL;
    LACE_TRY(lace_model_build(lace_model_json(training->train.model), NULL, &model));
    lace_model_initialize(model, training->job->compute.seed);
    lace_status status = lace_engine_create(model, &training->job->compute, &engine);
    if (status == LACE_OK) status = score_training_data(training, engine, loss);
    lace_engine_free(engine);
    lace_model_free(model);
    return status;
}

static lace_status exceeds(lace_training *training, double loss, double most, bool *exceeded) {
    if (!(loss <= most * training->yardstick) && !training->yardstick_measured) {
        double untrained = log(training->batch_size + 1.0); /* for index learning */
        if (!training->settings.index_learning) LACE_TRY(score_untrained(training, &untrained));
        training->yardstick = fmax(training->yardstick, untrained);
        training->yardstick_measured = true;
    }
    /* Negative event weights can leave no yardstick. */
    *exceeded = training->yardstick > 0 && !(loss <= most * training->yardstick);
    return LACE_OK;
}

static lace_status fail(const lace_training *training, double loss) {
    return LACE_FAIL(
        LACE_ERROR_DIVERGED,
        "by step %lld, the loss has exploded to %.3g, from %.3g without training; check "
        "the data, lower \"lr\" or set \"clip\"",
        (long long)training->step, loss, training->yardstick);
}

lace_status lace_training_check_epoch(lace_training *training) {
    const double loss = lace_training_loss(training);
    bool exploded = false;
    bool weighed = false;
    for (int32_t i = 0; i < lace_loss_count(training); i++)
        weighed |= training->losses[i].weight > 0;
    if (weighed) LACE_TRY(exceeds(training, loss, MOST_FOR_EPOCH, &exploded));
    return exploded ? fail(training, loss) : LACE_OK;
}

lace_status lace_training_check_final(lace_training *training, lace_engine *engine, double loss) {
    bool exploded = false;
    if (training->step > 0) LACE_TRY(exceeds(training, loss, MOST_AT_END, &exploded));
    if (!exploded) return LACE_OK;
    /* Test data may be unlike the training data, which is no fault of the run. */
    if (!training->settings.index_learning) LACE_TRY(score_training_data(training, engine, &loss));
    LACE_TRY(exceeds(training, loss, MOST_AT_END, &exploded));
    return exploded ? fail(training, loss) : LACE_OK;
}

/* Leaves `good` empty if the folder's model is to stay. */
static void choose_weights(const lace_training *training, lace_snapshot *good) {
    /* A resumed run has yet to try its checkpoint's weights, and they may be the ruined ones. */
    if (!training->good.model && training->folder.held[LACE_FILE_MODEL]) return;
    *good = training->good.model ? training->good : training->saved;
    lace_model_retain(good->model);
}

lace_status lace_training_salvage(lace_training *training) {
    if (!training->saved.model) return LACE_ERROR_DIVERGED;
    const char *path = training->folder.paths[LACE_FILE_MODEL];
    char cause[LACE_MESSAGE_BYTES];
    snprintf(cause, sizeof cause, "%s", lace_last_error());
    lace_snapshot good = {0};
    choose_weights(training, &good);
    if (!good.model)
        return LACE_FAIL(LACE_ERROR_DIVERGED, "%s; the last good weights are still in %s", cause,
                         path);
    const lace_status status = lace_model_save(good.model, path);
    lace_model_free(good.model);
    if (status != LACE_OK) return lace_error_prefix("%s", cause), LACE_ERROR_DIVERGED;
    return LACE_FAIL(LACE_ERROR_DIVERGED, "%s; the last good weights, after step %lld, are in %s",
                     cause, (long long)good.step, path);
}
