/* Preparing a batch for training: checking its labels and putting them beside its geometry. */
#include "base/order.h"
#include "train/learning.h"

#include <stdlib.h>
#include <string.h>

static lace_status check_labels(const lace_learner *learner, const lace_batch *batch) {
    const lace_model_info *info = &learner->engine->model->info;
    const int64_t rows = info->per_sample ? batch->samples : batch->feature_rows;
    if (batch->label_rows != rows)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "the network needs a label for each %s, so %lld, but the batch has %lld",
                         info->per_sample ? "sample" : "input row", (long long)rows,
                         (long long)batch->label_rows);
    const bool softmax = learner->settings.loss == LACE_LOSS_SOFTMAX;
    if (rows > 0 && !batch->labels && (softmax || !batch->targets))
        return LACE_FAIL(LACE_ERROR_DATA, "training needs labels%s", softmax ? "" : " or targets");
    const int32_t classes = info->outputs == 1 && !softmax ? 2 : info->outputs;
    for (int64_t row = 0; batch->labels && row < rows; row++)
        if (batch->labels[row] < (learner->settings.index_learning ? 0 : -1) ||
            batch->labels[row] >= classes)
            return LACE_FAIL(LACE_ERROR_DATA, "label %lld is %d, but the network has %d classes",
                             (long long)row, batch->labels[row], classes);
    return LACE_OK;
}

/* Sets each row's weight, and what the sum is divided by. Class weights count in that divisor, as
 * in PyTorch; event weights do not, as in TMVA. */
static lace_status weigh(const lace_learner *learner, lace_feed *feed, const lace_batch *batch) {
    const json_t *class_weights = batch->labels ? learner->settings.class_weights : NULL;
    float *weights = NULL;
    if (class_weights) LACE_TAKE(&feed->device.host, weights, batch->label_rows);
    double divisor = 0;
    for (int64_t row = 0; row < batch->label_rows; row++) {
        double weight = !batch->labels || batch->labels[row] >= 0;
        if (weights && weight > 0)
            weight = json_number_value(json_array_get(class_weights, (size_t)batch->labels[row]));
        if (weights) weights[row] = (float)weight * (batch->weights ? batch->weights[row] : 1);
        divisor += weight;
    }
    feed->loss_divisor = divisor;
    return lace_feed_upload(feed, weights ? weights : batch->weights, batch->label_rows,
                            sizeof(float), (const void **)&feed->loss.weights);
}

static lace_status attach_labels(const lace_learner *learner, lace_feed *feed,
                                 const lace_batch *batch) {
    if (feed->output_rows == LACE_ROWS_BY_COVER)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "to be trained, a network must end in a field of size 1 or on its input's "
                         "grid; add a global_pool, or a conv_transpose back to an earlier layer");
    const bool by_input = feed->output_rows == LACE_ROWS_BY_INPUT;
    lace_loss *loss = &feed->loss;
    *loss = (lace_loss){.kind = learner->settings.loss,
                        .items = batch->label_rows,
                        .merge = by_input && feed->merged ? &feed->merge : NULL,
                        .sites = by_input ? feed->row_sites->count : batch->samples,
                        .tally = learner->tally};
    LACE_TRY(weigh(learner, feed, batch));
    if (batch->labels)
        return lace_feed_upload(feed, batch->labels, loss->items, sizeof(int32_t),
                                (const void **)&loss->labels);
    return lace_feed_upload(feed, batch->targets, loss->items * feed->wanted->form.channels,
                            sizeof(float), (const void **)&loss->targets);
}

/* Index learning: the last layer computes just the classes that are in the batch, and each label
 * becomes a position among those. */
static lace_status prepare_by_index(const lace_learner *learner, lace_feed *feed,
                                    const lace_batch *batch, const lace_whole_batch *whole,
                                    const lace_pass *pass) {
    const size_t count = (size_t)whole->samples;
    LACE_RESERVE(feed->scratch, feed->scratch_capacity, whole->samples + batch->label_rows);
    int32_t *classes = feed->scratch, *positions = classes + count;
    if (count) memcpy(classes, whole->labels, count * sizeof *classes);
    qsort(classes, count, sizeof *classes, lace_order_int32);
    size_t distinct = 0;
    for (size_t i = 0; i < count; i++)
        if (!distinct || classes[i] != classes[distinct - 1]) classes[distinct++] = classes[i];
    for (int64_t i = 0; i < batch->label_rows; i++) {
        const int32_t *found =
            bsearch(&batch->labels[i], classes, distinct, sizeof *classes, lace_order_int32);
        positions[i] = (int32_t)(found - classes);
    }
    lace_pass narrowed = *pass;
    narrowed.classes = (lace_subset){(int32_t)distinct, learner->engine->model->info.outputs,
                                     distinct ? classes : NULL};
    lace_batch relabelled = *batch;
    relabelled.labels = positions;
    LACE_TRY(lace_feed_prepare(feed, batch, &narrowed));
    return attach_labels(learner, feed, &relabelled);
}

lace_status lace_learner_prepare(const lace_learner *learner, lace_feed *feed,
                                 const lace_batch *batch, int64_t step) {
    const lace_whole_batch itself = {batch->samples, 0, batch->labels};
    return lace_learner_prepare_part(learner, feed, batch, step, &itself);
}

lace_status lace_learner_prepare_part(const lace_learner *learner, lace_feed *feed,
                                      const lace_batch *batch, int64_t step,
                                      const lace_whole_batch *whole) {
    const lace_pass pass = {.training = true,
                            .draw = (uint64_t)step,
                            .first_sample = whole->first_sample,
                            .layer = LACE_LAST_LAYER,
                            .channel_draw = (uint64_t)(step / learner->settings.accumulate),
                            .logits = learner->settings.loss != LACE_LOSS_SQUARED};
    lace_status status = check_labels(learner, batch);
    if (status == LACE_OK && learner->settings.index_learning) {
        status = prepare_by_index(learner, feed, batch, whole, &pass);
    } else if (status == LACE_OK) {
        status = lace_feed_prepare(feed, batch, &pass);
        if (status == LACE_OK) status = attach_labels(learner, feed, batch);
    }
    feed->ready = status == LACE_OK;
    return status;
}
