#include "train/diagnose.h"

#include "net/results.h"

typedef struct search {
    lace_engine *engine;
    double *faults; /* by layer index: in how many processes its output is not finite */
} search;

static lace_status inspect(void *context, const lace_layer *layer, const lace_tensor *output) {
    const search *work = context;
    const lace_matrix values = output->values;
    float *host = NULL;
    LACE_TRY(lace_engine_download(work->engine, values, values.rows, &host));
    for (int64_t i = 0; i < values.rows * values.channels; i++)
        if (!isfinite(host[i])) work->faults[layer->index] = 1;
    lace_pool_give(&work->engine->device.host, host);
    return LACE_OK;
}

static lace_status diagnose(lace_learner *learner, lace_feed *feed, search *work) {
    const int32_t layers = learner->engine->model->info.layer_count + 1;
    LACE_NEW(work->faults, layers);
    lace_run run = lace_learner_run(learner);
    const lace_observer observer = {inspect, work};
    LACE_TRY(lace_engine_forward(learner->engine, feed, &observer, &run));
    LACE_TRY(lace_learner_sum(learner, work->faults, layers));
    for (int32_t i = 1; i < layers; i++)
        if (work->faults[i] > 0)
            return LACE_FAIL(LACE_ERROR_DIVERGED,
                             "step %lld: the loss is no longer finite, from layer \"%s\" on; %s",
                             (long long)feed->pass.draw + 1, feed->stages[i].head->name,
                             LACE_DIVERGENCE_ADVICE);
    return LACE_OK;
}

lace_status lace_learner_diagnose(lace_learner *learner, lace_feed *feed) {
    search work = {learner->engine};
    const lace_status status = diagnose(learner, feed, &work);
    lace_free(work.faults);
    return lace_engine_finish(learner->engine, feed, status);
}
