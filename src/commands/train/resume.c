/* What of a training run goes into a checkpoint, and taking it out again. The random state and the
 * place in the data and the schedule all follow from the seed and the step. */
#include "commands/train/training.h"

#include "base/parallel.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define SUM(kind, member)                                                                          \
    { #member, LACE_FIELD_REAL, offsetof(lace_##kind##_sums, member), 0, -INFINITY, INFINITY }
static const lace_field_spec loss_fields[] = {
    SUM(loss, loss), SUM(loss, weight), SUM(loss, items), SUM(loss, mistakes), {NULL}};
static const lace_field_spec sum_fields[] = {SUM(epoch, samples),
                                             SUM(epoch, seconds),
                                             SUM(epoch, measured_samples),
                                             SUM(epoch, multiply_adds),
                                             SUM(epoch, active_sites),
                                             SUM(epoch, field_sites),
                                             {NULL}};

static lace_status check_finite(const lace_model *model, int64_t step) {
    for (int32_t t = 0; t < lace_model_describe(model)->tensor_count; t++) {
        const lace_tensor_info *tensor = lace_model_tensor_at(model, t);
        const lace_layer_info layer = lace_model_layer(model, tensor->layer);
        const float *values = lace_model_values(model) + tensor->offset;
        /* A fixed scale is as it was imported, and may be infinite. */
        for (int64_t i = 0; strcmp(layer.type, "scale") != 0 && i < tensor->count; i++)
            if (!isfinite(values[i]))
                return LACE_FAIL(LACE_ERROR_DIVERGED,
                                 "by step %lld, the weights of layer \"%s\" are not finite",
                                 (long long)step, layer.name);
    }
    return LACE_OK;
}

lace_status lace_model_with_values(const json_t *network, const float *values, lace_model **model) {
    LACE_TRY(lace_model_build(network, NULL, model));
    memcpy(lace_model_values(*model), values,
           lace_model_describe(*model)->value_count * sizeof *values);
    return LACE_OK;
}

lace_status lace_training_model(lace_training *training, lace_model **model) {
    lace_model *present = NULL;
    LACE_TRY(lace_engine_model(training->engine, &present));
    lace_status status = check_finite(present, training->step);
    const bool changed = training->phase_model != training->train.model;
    if (status == LACE_OK && !changed) *model = lace_model_retain(present);
    if (status == LACE_OK && changed)
        status = lace_model_with_values(lace_model_json(training->train.model),
                                        lace_model_values(present), model);
    lace_model_free(present);
    return status;
}

static lace_status put_fields(const lace_field_spec *fields, const void *sums, json_t *object) {
    for (const lace_field_spec *field = fields; field->key; field++) {
        const double sum = *(const double *)((const char *)sums + field->offset);
        if (isfinite(sum)) LACE_TRY(lace_put_figure(object, field->key, sum));
    }
    return LACE_OK;
}

static lace_status fill_record(const lace_training *training, json_t *record) {
    LACE_TRY(lace_json_made(record));
    LACE_TRY(lace_put_count(record, "format", LACE_RECORD_FORMAT));
    LACE_TRY(lace_put_count(record, "seed", (int64_t)training->job->compute.seed));
    LACE_TRY(lace_put_count(record, "samples", training->train.source->count));
    LACE_TRY(lace_put_count(record, "processes", training->team.size));
    LACE_TRY(lace_put_count(record, "step", training->step));
    LACE_TRY(lace_json_set(record, "network", json_incref(training->asked)));
    LACE_TRY(lace_json_set(record, "identity", json_incref(training->identity)));
    LACE_TRY(lace_put_count(record, "phase", training->phase));
    LACE_TRY(lace_put_count(record, "first_epoch", training->first_epoch));
    LACE_TRY(lace_put_count(record, "first_step", training->first_step));
    LACE_TRY(lace_put_figure(record, "yardstick", training->yardstick));
    LACE_TRY(lace_put_count(record, "good_step", training->good.step));
    LACE_TRY(lace_put_count(record, "best_epoch", training->best_epoch));
    LACE_TRY(lace_json_set(record, "history", json_incref(training->history)));
    if (training->outcome)
        LACE_TRY(lace_json_set(record, "outcome", json_incref(training->outcome)));
    /* The first loss's sums are among the epoch's. */
    json_t *sums = NULL, *later = NULL;
    LACE_TRY(lace_put_object(record, "sums", &sums));
    LACE_TRY(put_fields(loss_fields, training->losses, sums));
    LACE_TRY(put_fields(sum_fields, &training->sums, sums));
    if (lace_loss_count(training) > 1) LACE_TRY(lace_put_array(record, "later_sums", &later));
    for (int32_t i = 1; i < lace_loss_count(training); i++) {
        LACE_TRY(lace_push_object(later, &sums));
        LACE_TRY(put_fields(loss_fields, &training->losses[i], sums));
    }
    return LACE_OK;
}

static lace_status save(lace_training *training, lace_checkpoint *checkpoint) {
    LACE_TRY(lace_training_model(training, &checkpoint->model));
    LACE_TRY(fill_record(training, checkpoint->record = json_object()));
    checkpoint->learner_count = lace_learner_state_count(training->learner);
    LACE_NEW(checkpoint->learner, checkpoint->learner_count);
    LACE_TRY(lace_learner_state_get(training->learner, checkpoint->learner));
    LACE_TRY(lace_checkpoint_write(&training->folder, checkpoint));
    lace_model_free(training->saved.model);
    training->saved = (lace_snapshot){lace_model_retain(checkpoint->model), training->step};
    return LACE_OK;
}

lace_status lace_training_save(lace_training *training) {
    if (training->team.rank > 0) return LACE_OK;
    lace_checkpoint checkpoint = {.best = training->best};
    if (training->in_doubt && training->good.model)
        checkpoint.good = lace_model_values(training->good.model);
    const lace_status status = save(training, &checkpoint);
    checkpoint.best = checkpoint.good = NULL;
    lace_checkpoint_free(&checkpoint);
    training->saved_at = lace_seconds();
    return status;
}

static int64_t recorded(const lace_checkpoint *checkpoint, const char *key) {
    return json_integer_value(json_object_get(checkpoint->record, key));
}

static lace_status restore_good(lace_training *training, const lace_checkpoint *checkpoint) {
    training->in_doubt = checkpoint->good != NULL;
    if (!checkpoint->good) return LACE_OK;
    training->good.step = recorded(checkpoint, "good_step");
    return lace_model_with_values(lace_model_json(training->train.model), checkpoint->good,
                                  &training->good.model);
}

lace_status lace_training_restore(lace_training *training, lace_checkpoint *checkpoint) {
    json_t *history = json_object_get(checkpoint->record, "history");
    const int64_t epochs = (int64_t)json_array_size(history),
                  best = recorded(checkpoint, "best_epoch");
    const int64_t phase = recorded(checkpoint, "phase"),
                  first = recorded(checkpoint, "first_epoch");
    training->step = recorded(checkpoint, "step");
    training->first_step = recorded(checkpoint, "first_step");
    if (!json_is_array(history) || best < 0 || best > epochs ||
        (best > 0) != (checkpoint->best != NULL) || first < 0 || first > epochs || phase < 0 ||
        phase > (int64_t)json_array_size(training->settings.phases) || training->first_step < 0 ||
        training->first_step > training->step)
        return LACE_FAIL(LACE_ERROR_DATA, "its record of the run is damaged");
    const json_t *sums = json_object_get(checkpoint->record, "sums");
    const json_t *later = json_object_get(checkpoint->record, "later_sums");
    LACE_TRY(lace_fields_read(sum_fields, sums, 0, &training->sums));
    for (int32_t i = 0; i < lace_loss_count(training); i++)
        LACE_TRY(lace_fields_read(loss_fields, i ? json_array_get(later, (size_t)i - 1) : sums, 0,
                                  &training->losses[i]));
    json_decref(training->history);
    training->history = json_incref(history);
    training->outcome = json_incref(json_object_get(checkpoint->record, "outcome"));
    training->phase = (int32_t)phase;
    training->first_epoch = (int32_t)first;
    training->best_epoch = (int32_t)best;
    training->best = checkpoint->best;
    checkpoint->best = NULL;
    training->yardstick = lace_figure_get(checkpoint->record, "yardstick");
    return restore_good(training, checkpoint);
}
