/* The public sessions and trainers: an engine and one feed each. */
#include "base/required.h"
#include "train/learner.h"

#include <string.h>

struct lace_session {
    const lace_model *model; /* the engine keeps it alive */
    lace_engine *engine;
    lace_feed *feed;
    uint64_t passes;
    int32_t *coords;
};

static lace_status open_session(lace_session *session, const lace_model *model,
                                const lace_compute *compute) {
    session->model = model;
    LACE_TRY(lace_engine_create(model, compute, &session->engine));
    return lace_feed_create(session->engine, &session->feed);
}

static void close_session(lace_session *session) {
    lace_feed_free(session->feed);
    lace_engine_free(session->engine);
    lace_free(session->coords);
}

lace_status lace_session_create(const lace_model *model, const lace_compute *compute,
                                lace_session **session) {
    LACE_REQUIRE(session);
    *session = NULL;
    LACE_REQUIRE(model);
    LACE_NEW(*session, 1);
    const lace_status status = open_session(*session, model, compute);
    if (status != LACE_OK) {
        lace_session_free(*session);
        *session = NULL;
    }
    return status;
}

void lace_session_free(lace_session *session) {
    if (session) close_session(session);
    lace_free(session);
}

static lace_status predict(lace_session *session, const lace_batch *given, lace_pass pass,
                           lace_output *output) {
    lace_batch batch;
    lace_output result;
    LACE_TRY(lace_adopt_struct(&batch, sizeof batch, given, "lace_batch"));
    LACE_TRY(lace_adopt_struct(&result, sizeof result, output, "lace_output"));
    pass.draw = session->passes++;
    LACE_TRY(lace_feed_prepare(session->feed, &batch, &pass));
    LACE_TRY(lace_engine_predict(session->engine, session->feed, &result));
    if (pass.by_site) {
        lace_free(session->coords);
        session->coords = NULL;
        LACE_TRY(lace_feed_sites(session->feed, pass.layer, &session->coords, &result.rows));
        result.coords = session->coords;
    }
    result.size = output->size;
    memcpy(output, &result, result.size);
    return LACE_OK;
}

lace_status lace_session_predict(lace_session *session, const lace_batch *batch,
                                 lace_output *output) {
    LACE_REQUIRE(session);
    LACE_REQUIRE(batch);
    LACE_REQUIRE(output);
    return predict(session, batch, (lace_pass){.layer = LACE_LAST_LAYER}, output);
}

lace_status lace_session_features(lace_session *session, const lace_batch *batch, const char *layer,
                                  lace_output *output) {
    LACE_REQUIRE(session);
    LACE_REQUIRE(batch);
    LACE_REQUIRE(layer);
    LACE_REQUIRE(output);
    const int32_t index = lace_model_find_layer(session->model, layer);
    if (index < 0) return LACE_FAIL(LACE_ERROR_ARGUMENT, "the model has no layer \"%.80s\"", layer);
    return predict(session, batch, (lace_pass){.layer = index, .by_site = true}, output);
}

struct lace_trainer {
    lace_session session;
    lace_learner *learner;
    lace_train_settings settings;
    int64_t step, total_steps, steps_per_epoch;
    bool tally_is_stale; /* it holds the loss of steps that nobody asked about */
};

static lace_status open_trainer(lace_trainer *trainer, const lace_model *model,
                                const lace_compute *compute) {
    LACE_TRY(lace_train_settings_read(model, &trainer->settings));
    const lace_schedule schedule = trainer->settings.schedule;
    if (schedule == LACE_SCHEDULE_EXPONENTIAL && trainer->steps_per_epoch <= 0)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "the network's schedule needs steps_per_epoch");
    if (schedule > LACE_SCHEDULE_EXPONENTIAL && trainer->total_steps <= 0)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "the network's schedule needs total_steps");
    LACE_TRY(open_session(&trainer->session, model, compute));
    return lace_learner_create(trainer->session.engine, &trainer->learner);
}

lace_status lace_trainer_create(const lace_model *model, const lace_compute *compute,
                                int64_t total_steps, int64_t steps_per_epoch,
                                lace_trainer **trainer) {
    LACE_REQUIRE(trainer);
    *trainer = NULL;
    LACE_REQUIRE(model);
    LACE_NEW(*trainer, 1);
    (*trainer)->total_steps = total_steps;
    (*trainer)->steps_per_epoch = steps_per_epoch;
    const lace_status status = open_trainer(*trainer, model, compute);
    if (status != LACE_OK) {
        lace_trainer_free(*trainer);
        *trainer = NULL;
    }
    return status;
}

lace_status lace_trainer_step(lace_trainer *trainer, const lace_batch *batch, double *loss) {
    LACE_REQUIRE(trainer);
    LACE_REQUIRE(batch);
    lace_batch adopted;
    lace_tally tally;
    lace_feed *feed = trainer->session.feed;
    LACE_TRY(lace_adopt_struct(&adopted, sizeof adopted, batch, "lace_batch"));
    LACE_TRY(lace_learner_prepare(trainer->learner, feed, &adopted, trainer->step));
    if (loss && trainer->tally_is_stale) LACE_TRY(lace_learner_tally(trainer->learner, &tally));
    const double rate = lace_learning_rate(&trainer->settings, trainer->step, trainer->total_steps,
                                           trainer->steps_per_epoch);
    LACE_TRY(lace_learner_step(trainer->learner, feed, rate));
    trainer->step++;
    /* Reading the tally costs the host nothing, and finds a divergence at once. */
    trainer->tally_is_stale =
        !loss && !lace_engine_device(trainer->session.engine)->backend->on_host;
    if (trainer->tally_is_stale) return LACE_OK;
    LACE_TRY(lace_learner_tally(trainer->learner, &tally));
    if (loss) *loss = tally.weight != 0 ? tally.loss / tally.weight : 0;
    return LACE_OK;
}

lace_status lace_trainer_model(lace_trainer *trainer, lace_model **model) {
    LACE_REQUIRE(model);
    *model = NULL;
    LACE_REQUIRE(trainer);
    return lace_engine_model(trainer->session.engine, model);
}

void lace_trainer_free(lace_trainer *trainer) {
    if (!trainer) return;
    lace_learner_free(trainer->learner);
    close_session(&trainer->session);
    lace_free(trainer);
}
