/* The steps of a training run. What a step sees depends only on the seed and the step's number,
 * never on threads, timing or where the run was last stopped. */
#include "commands/train/training.h"

#include "base/order.h"
#include "base/parallel.h"
#include "datasets/scenes.h"
#include "train/diagnose.h"
#include "train/labels.h"
#include "train/rescale.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Keys of the random streams, apart from those that the engine derives from the same seed. */
enum { SPLIT_STREAM = 0x5EED00, SHUFFLE_STREAM, AUGMENT_STREAM };
enum { MEASURE_EVERY = 64, CHECKPOINT_SECONDS = 300 };

static uint64_t stream_key(const lace_training *training, int stream, int64_t counter) {
    return lace_key(lace_key(training->job->compute.seed, stream), counter);
}

lace_status lace_training_split(lace_training *training) {
    const lace_train_settings *settings = &training->settings;
    const lace_source *source = training->train.source;
    if (source->count > INT32_MAX)
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED, "%s: has 2^31 samples or more", source->path);
    const int64_t squares = training->held_out = lace_scenes_held_out(source);
    if (settings->validation > 0 && !settings->index_learning && !squares)
        training->held_out = LACE_MAX(llround(settings->validation * (double)source->count), 1);
    training->sample_count = source->count - training->held_out;
    if (training->sample_count < 1)
        return LACE_FAIL(LACE_ERROR_DATA, "%s: leaves no samples to train on", source->path);

    LACE_NEW(training->samples, source->count);
    for (int32_t i = 0; i < source->count; i++) training->samples[i] = i;
    if (training->held_out && !squares) {
        lace_random random = {stream_key(training, SPLIT_STREAM, 0)};
        lace_random_shuffle(&random, training->samples, source->count);
        qsort(training->samples + training->sample_count, training->held_out, sizeof(int32_t),
              lace_order_int32);
    }
    return LACE_OK;
}

lace_status lace_training_plan(lace_training *training) {
    const lace_train_settings *settings = &training->settings;
    training->visits = training->sample_count * settings->copies;
    training->batch_size = (int32_t)LACE_MIN(
        LACE_MIN((int64_t)settings->batch_size * training->team.size, training->visits), INT32_MAX);
    training->steps_per_epoch = lace_divide_up(training->visits, training->batch_size);
    lace_free(training->order);
    LACE_NEW(training->order, training->visits);
    return LACE_OK;
}

/* Each copy of the samples is shuffled by itself, so a batch seldom holds a sample twice. */
void lace_training_shuffle(lace_training *training) {
    lace_random random = {stream_key(training, SHUFFLE_STREAM, lace_epochs_done(training))};
    for (int64_t first = 0; first < training->visits; first += training->sample_count) {
        memcpy(training->order + first, training->samples,
               training->sample_count * sizeof *training->order);
        lace_random_shuffle(&random, training->order + first, training->sample_count);
    }
}

static int64_t step_in_epoch(const lace_training *training, int64_t step) {
    return (step - training->first_step) % training->steps_per_epoch;
}

static int32_t epochs_of_phase(const lace_training *training) {
    return lace_epochs_done(training) - training->first_epoch;
}

/* The first step of the epoch after those done. */
static int64_t epoch_start(const lace_training *training) {
    return training->first_step + epochs_of_phase(training) * training->steps_per_epoch;
}

static bool is_measured(const lace_training *training, int64_t step) {
    return step_in_epoch(training, step) % MEASURE_EVERY == 0;
}

static int64_t first_visit(const lace_training *training, int64_t step) {
    return step_in_epoch(training, step) * training->batch_size;
}

static int32_t samples_in(const lace_training *training, int64_t step) {
    return (int32_t)LACE_MIN(training->batch_size, training->visits - first_visit(training, step));
}

/* Prepares this process's part of a batch, which may be empty. */
static lace_status prepare_step(void *context, lace_slot *slot, int64_t step) {
    const lace_training *training = context;
    const lace_team *team = &training->team;
    const int64_t epoch =
        training->first_epoch + (step - training->first_step) / training->steps_per_epoch;
    const uint64_t key = stream_key(training, AUGMENT_STREAM, epoch);
    const int32_t samples = samples_in(training, step);
    const lace_whole_batch whole = {samples, (int32_t)lace_team_part(team, team->rank, samples),
                                    training->order + first_visit(training, step)};
    const int64_t first = first_visit(training, step) + whole.first_sample;
    const int32_t count =
        (int32_t)lace_team_part(team, team->rank + 1, samples) - whole.first_sample;
    for (int32_t i = 0; i < count; i++) {
        const int32_t sample = training->order[first + i];
        slot->indices[i] = sample;
        slot->keys[i] = lace_key(lace_key(key, (first + i) / training->sample_count), sample);
    }
    LACE_TRY(lace_slot_fill(slot, count, true));
    lace_batch batch = slot->filled.batch;
    if (training->settings.index_learning) {
        batch.label_rows = count;
        batch.labels = training->order + first;
        batch.targets = batch.weights = NULL;
    }
    LACE_TRY(lace_slot_blame(
        slot, &training->train,
        lace_learner_prepare_part(training->learner, slot->feed, &batch, step, &whole)));
    return is_measured(training, step) ? lace_feed_measure(slot->feed, &slot->costs) : LACE_OK;
}

static lace_status prepare_rescale(void *context, lace_slot *slot, int64_t pass) {
    const lace_training *training = context;
    return prepare_step(context, slot, pass % training->steps_per_epoch);
}

static lace_status rescale(void *context, lace_slot *slot, int64_t pass) {
    (void)pass;
    const lace_training *training = context;
    return lace_learner_rescale(training->learner, slot->feed);
}

lace_status lace_training_rescale(lace_training *training) {
    lace_training_shuffle(training);
    return lace_pipeline_run(training->pipeline, 0, training->settings.rescale, prepare_rescale,
                             rescale, training);
}

static double rate_at(const lace_training *training, int64_t step) {
    return lace_learning_rate(&training->settings, step - training->first_step,
                              training->settings.epochs * training->steps_per_epoch,
                              training->steps_per_epoch);
}

/* Waits for the device, and brings the epoch's sums up to date. */
static lace_status catch_up(lace_training *training) {
    lace_epoch_sums *sums = &training->sums;
    const lace_tally *tally = NULL;
    LACE_TRY(lace_learner_tally(training->learner, &tally));
    for (int32_t i = 0; i < lace_loss_count(training); i++) {
        training->losses[i].loss += tally[i].loss;
        training->losses[i].weight += tally[i].weight;
        training->losses[i].items += tally[i].items;
        training->losses[i].mistakes += tally[i].mistakes;
    }
    const double now = lace_seconds();
    sums->seconds += now - training->counted_until;
    training->counted_until = now;
    return LACE_OK;
}

static lace_status put_ratio(json_t *figures, const char *key, double above, double below) {
    return below != 0 ? lace_put_figure(figures, key, above / below) : LACE_OK;
}

double lace_training_loss(const lace_training *training) {
    double total = NAN;
    for (int32_t i = 0; i < lace_loss_count(training); i++)
        lace_loss_total_add(lace_model_loss(training->train.model, i), training->losses[i].loss,
                            training->losses[i].weight, &total);
    return total;
}

static lace_status put_losses(const lace_training *training, json_t *figures) {
    const lace_model *model = training->train.model;
    const double total = lace_training_loss(training);
    if (!isnan(total)) LACE_TRY(lace_put_figure(figures, "loss", total));
    for (int32_t i = 0; i < lace_loss_count(training); i++) {
        const lace_loss_sums *sums = &training->losses[i];
        LACE_TRY(
            put_ratio(figures, lace_loss_key(model, i, "", "loss").text, sums->loss, sums->weight));
        if (!lace_dataset_has_targets(&training->train, i))
            LACE_TRY(put_ratio(figures, lace_loss_key(model, i, "", "error").text, sums->mistakes,
                               sums->items));
    }
    return LACE_OK;
}

static lace_status put_sums(const lace_training *training, json_t *figures) {
    const lace_epoch_sums *sums = &training->sums;
    LACE_TRY(lace_json_made(figures));
    LACE_TRY(lace_put_count(figures, "epoch", lace_epochs_done(training) + 1));
    if (training->settings.phases) LACE_TRY(lace_put_count(figures, "phase", training->phase + 1));
    LACE_TRY(lace_put_count(figures, "step", training->step));
    LACE_TRY(lace_put_figure(figures, "lr", rate_at(training, training->step - 1)));
    LACE_TRY(put_losses(training, figures));
    LACE_TRY(put_ratio(figures, "samples_per_second", sums->samples, sums->seconds));
    LACE_TRY(put_ratio(figures, "multiply_adds_per_sample", sums->multiply_adds,
                       sums->measured_samples));
    LACE_TRY(put_ratio(figures, "active_share", sums->active_sites, sums->field_sites));
    return lace_put_figure(figures, "seconds", sums->seconds);
}

static lace_status report_steps(lace_training *training) {
    LACE_TRY(catch_up(training));
    json_t *figures = json_object();
    lace_status status = put_sums(training, figures);
    if (status == LACE_OK && lace_seconds() - training->saved_at > CHECKPOINT_SECONDS) {
        lace_training_review(training);
        status = lace_training_save(training);
    }
    if (status == LACE_OK)
        status = lace_job_report(training->job, "train", (int64_t)training->sums.samples,
                                 training->visits, figures);
    json_decref(figures);
    return lace_team_agree(&training->team, status);
}

static lace_status take_step(void *context, lace_slot *slot, int64_t step) {
    lace_training *training = context;
    lace_epoch_sums *sums = &training->sums;
    LACE_TRY(lace_learner_step(training->learner, slot->feed, rate_at(training, step)));
    training->step = step + 1;
    sums->samples += samples_in(training, step);
    if (is_measured(training, step)) {
        sums->measured_samples += slot->filled.batch.samples;
        sums->multiply_adds += slot->costs.multiply_adds;
        sums->active_sites += slot->costs.active_sites;
        sums->field_sites += slot->costs.field_sites;
    }
    if (step == 0) {
        LACE_TRY(catch_up(training));
        training->yardstick = lace_training_loss(training);
    }
    double due = lace_job_due(training->job);
    LACE_TRY(lace_team_sum(&training->team, &due, 1));
    return due > 0 ? report_steps(training) : LACE_OK;
}

static lace_status examine(void *context, lace_slot *slot, int64_t step) {
    (void)step;
    return lace_learner_diagnose(((lace_training *)context)->learner, slot->feed);
}

/* The learner knows only which gradient failed first, and the fault often lies before that. */
static lace_status explain_divergence(lace_training *training) {
    const int64_t failed = lace_learner_failed_step(training->learner);
    if (failed < 0) return LACE_ERROR_DIVERGED;
    char cause[LACE_MESSAGE_BYTES];
    snprintf(cause, sizeof cause, "%s", lace_last_error());
    const lace_status status =
        lace_pipeline_run(training->pipeline, LACE_MAX(failed, epoch_start(training)),
                          LACE_MIN(failed + training->settings.accumulate, training->step),
                          prepare_step, examine, training);
    if (status == LACE_OK) lace_error_set("%s", cause);
    return status == LACE_OK ? LACE_ERROR_DIVERGED : status;
}

/* Each process scores a part of the samples. */
static lace_status score_together(const lace_team *team, lace_sweep *sweep, lace_scorecard *card) {
    LACE_TRY(lace_team_agree(team, lace_sweep_score(sweep, card, 0)));
    for (lace_scores *scores = card->losses; scores < card->losses + card->count; scores++) {
        double sums[] = {scores->weight, scores->loss, scores->hits};
        LACE_TRY(lace_team_sum(team, sums, LACE_COUNT_OF(sums)));
        scores->weight = sums[0];
        scores->loss = sums[1];
        scores->hits = sums[2];
    }
    return LACE_OK;
}

static lace_status put_card(const lace_scorecard *card, json_t *figures, const char *prefix) {
    lace_figure_key total;
    snprintf(total.text, sizeof total.text, "%sloss", prefix);
    LACE_TRY(lace_put_figure(figures, total.text, lace_scorecard_loss(card)));
    for (int32_t i = 0; i < card->count; i++) {
        const double accuracy = lace_scores_accuracy(&card->losses[i]);
        LACE_TRY(lace_put_figure(figures, lace_loss_key(card->model, i, prefix, "loss").text,
                                 lace_scores_loss(&card->losses[i])));
        if (!isnan(accuracy))
            LACE_TRY(lace_put_figure(figures, lace_loss_key(card->model, i, prefix, "error").text,
                                     1 - accuracy));
    }
    return LACE_OK;
}

static lace_status put_scores(const lace_team *team, lace_sweep *sweep, json_t *figures,
                              const char *prefix) {
    if (!sweep->pipeline) return LACE_OK;
    lace_scorecard card = {0};
    lace_status status = score_together(team, sweep, &card);
    if (status == LACE_OK) status = put_card(&card, figures, prefix);
    lace_scorecard_free(&card);
    return status;
}

static lace_status keep_if_best(lace_training *training, const json_t *figures) {
    const json_t *best = json_array_get(training->history, training->best_epoch - 1);
    const double best_loss = best ? lace_figure_get(best, "validation_loss") : INFINITY;
    if (!training->settings.patience || !(lace_figure_get(figures, "validation_loss") < best_loss))
        return LACE_OK;
    const int64_t count = lace_model_describe(training->train.model)->value_count;
    if (!training->best) LACE_NEW(training->best, count);
    lace_model *model = NULL;
    LACE_TRY(lace_training_model(training, &model));
    memcpy(training->best, lace_model_values(model), count * sizeof(float));
    lace_model_free(model);
    training->best_epoch = lace_epochs_done(training) + 1;
    return LACE_OK;
}

static lace_status close_epoch(lace_training *training, json_t *figures) {
    const lace_team *team = &training->team;
    LACE_TRY(put_sums(training, figures));
    /* Unless they are shared, each process has running figures of its own by now. */
    if (training->exchange) LACE_TRY(lace_exchange_weights(training->exchange));
    const int32_t epoch = epochs_of_phase(training) + 1;
    if (epoch % training->settings.validate_every == 0 || epoch == training->settings.epochs)
        LACE_TRY(put_scores(team, &training->validation, figures, "validation_"));
    LACE_TRY(put_scores(team, &training->testing, figures, "test_"));
    LACE_TRY(keep_if_best(training, figures));
    LACE_TRY(lace_json_append(training->history, json_incref(figures)));
    training->sums = (lace_epoch_sums){0};
    memset(training->losses, 0, lace_loss_count(training) * sizeof *training->losses);
    LACE_TRY(lace_training_save(training));
    if (team->rank == 0)
        LACE_TRY(lace_metrics_write(&training->folder, training->train.model, training->history));
    return lace_job_report(training->job, "epoch", training->visits, training->visits, figures);
}

bool lace_training_phase_over(const lace_training *training) {
    const lace_train_settings *settings = &training->settings;
    const int32_t waited =
        lace_epochs_done(training) - LACE_MAX(training->best_epoch, training->first_epoch);
    return epochs_of_phase(training) >= settings->epochs ||
           (training->held_out && settings->patience && waited >= settings->patience &&
            epochs_of_phase(training) % settings->validate_every == 0);
}

lace_status lace_training_epoch(lace_training *training) {
    const int64_t end = epoch_start(training) + training->steps_per_epoch;
    training->counted_until = lace_seconds();
    lace_training_shuffle(training);
    lace_status status = lace_pipeline_run(training->pipeline, training->step, end, prepare_step,
                                           take_step, training);
    if (status == LACE_OK) status = catch_up(training);
    LACE_TRY(status == LACE_ERROR_DIVERGED ? explain_divergence(training) : status);
    for (int32_t i = 0; i < lace_loss_count(training); i++) {
        const bool named = lace_model_loss(training->train.model, i)->labels;
        if (training->losses[i].items == 0 || (named && training->losses[i].weight == 0))
            return lace_dataset_fail_all_ignored(&training->train, i);
    }
    LACE_TRY(lace_team_agree(&training->team, lace_training_check_epoch(training)));
    lace_training_review(training);
    json_t *figures = json_object();
    status = close_epoch(training, figures);
    json_decref(figures);
    return lace_team_agree(&training->team, status);
}
