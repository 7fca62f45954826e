/* The public functions of lacenet/trainer.h. */
#include "lacenet/trainer.h"

#include "base/fork.h"
#include "base/required.h"
#include "runtime/runner.h"
#include "train/labels.h"

struct lace_trainer {
    lace_claim claim;
    lace_runner runner;
    lace_learner *learner;
    int64_t step, total_steps, steps_per_epoch;
    bool tally_is_stale; /* it holds the loss of steps that nobody asked about */
    double *losses;
};

static lace_status open_trainer(lace_trainer *trainer, const lace_model *model,
                                const lace_compute *compute, const lace_resources *resources) {
    lace_train_settings settings;
    LACE_TRY(lace_train_settings_read(model, &settings));
    if (settings.schedule == LACE_SCHEDULE_EXPONENTIAL && trainer->steps_per_epoch <= 0)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "the network's schedule needs steps_per_epoch");
    if (settings.schedule > LACE_SCHEDULE_EXPONENTIAL && trainer->total_steps <= 0)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "the network's schedule needs total_steps");
    if (settings.phases)
        return LACE_FAIL(
            LACE_ERROR_UNSUPPORTED,
            "a trainer takes single steps, and cannot follow the network's \"phases\"");
    LACE_NEW(trainer->losses, lace_model_describe(model)->loss_count);
    LACE_TRY(lace_engine_create_with(model, compute, resources, &trainer->runner.engine));
    return lace_learner_create(trainer->runner.engine, &trainer->learner);
}

lace_status lace_trainer_create(const lace_model *model, const lace_compute *compute,
                                int64_t total_steps, int64_t steps_per_epoch,
                                lace_trainer **trainer) {
    return lace_trainer_create_with(model, compute, NULL, total_steps, steps_per_epoch, trainer);
}

lace_status lace_trainer_create_with(const lace_model *model, const lace_compute *compute,
                                     const lace_resources *resources, int64_t total_steps,
                                     int64_t steps_per_epoch, lace_trainer **trainer) {
    LACE_REQUIRE(trainer);
    *trainer = NULL;
    LACE_REQUIRE(model);
    LACE_NEW(*trainer, 1);
    (*trainer)->total_steps = total_steps;
    (*trainer)->steps_per_epoch = steps_per_epoch;
    const lace_status status = open_trainer(*trainer, model, compute, resources);
    if (status != LACE_OK) {
        lace_trainer_free(*trainer);
        *trainer = NULL;
    }
    return status;
}

static lace_status take_step(lace_trainer *trainer, const lace_batch *batch, double *loss) {
    lace_learner *learner = trainer->learner;
    const lace_engine *engine = learner->engine;
    /* The running statistics have taken in whatever ruined that step. */
    if (lace_learner_failed_step(learner) >= 0)
        return LACE_FAIL(
            LACE_ERROR_DIVERGED,
            "this trainer diverged at step %lld, and takes no more batches; make a new "
            "trainer from a model of before then",
            (long long)lace_learner_failed_step(learner) + 1);
    const lace_tally *tallies = NULL;
    LACE_TRY(lace_runner_join(&trainer->runner, batch, NULL, 0));
    LACE_TRY(lace_learner_prepare(learner, trainer->runner.feed, batch, trainer->step));
    if (loss && trainer->tally_is_stale) LACE_TRY(lace_learner_tally(learner, &tallies));
    const double rate = lace_learning_rate(&learner->settings, trainer->step, trainer->total_steps,
                                           trainer->steps_per_epoch);
    LACE_TRY(lace_learner_step(learner, trainer->runner.feed, rate));
    trainer->step++;
    /* Reading the tally costs the host nothing, and finds a divergence at once. */
    trainer->tally_is_stale = !loss && !engine->device.backend->on_host;
    if (trainer->tally_is_stale) return LACE_OK;
    LACE_TRY(lace_learner_tally(learner, &tallies));
    if (!loss) return LACE_OK;
    *loss = 0;
    for (int32_t i = 0; i < engine->model->info.loss_count; i++) {
        trainer->losses[i] = tallies[i].weight != 0 ? tallies[i].loss / tallies[i].weight : 0;
        *loss += engine->model->losses[i].weight * trainer->losses[i];
    }
    return LACE_OK;
}

lace_status lace_trainer_step(lace_trainer *trainer, const lace_batch *batch, double *loss) {
    LACE_REQUIRE(trainer);
    LACE_REQUIRE(batch);
    lace_batch adopted;
    LACE_TRY(lace_adopt_struct(&adopted, sizeof adopted, batch, "lace_batch"));
    LACE_TRY(lace_claim_take(&trainer->claim, "trainer"));
    return lace_claim_give(&trainer->claim, take_step(trainer, &adopted, loss));
}

int32_t lace_trainer_losses(const lace_trainer *trainer, double *losses, int32_t capacity) {
    const int32_t count = trainer ? trainer->runner.engine->model->info.loss_count : 0;
    for (int32_t i = 0; losses && i < LACE_MIN(count, capacity); i++)
        losses[i] = trainer->losses[i];
    return count;
}

lace_status lace_trainer_model(lace_trainer *trainer, lace_model **model) {
    LACE_REQUIRE(model);
    *model = NULL;
    LACE_REQUIRE(trainer);
    LACE_TRY(lace_claim_take(&trainer->claim, "trainer"));
    return lace_claim_give(&trainer->claim, lace_engine_model(trainer->runner.engine, model));
}

void lace_trainer_free(lace_trainer *trainer) {
    if (!trainer || lace_claim_abandoned(&trainer->claim)) return;
    lace_learner_free(trainer->learner);
    lace_runner_close(&trainer->runner);
    lace_free(trainer->losses);
    lace_free(trainer);
}
