/* What of a training run goes into a checkpoint, and taking it out again. The random state and the
 * place in the data and the schedule all follow from the seed and the step. */
#include "commands/training.h"

#include "base/parallel.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { RECORD_FORMAT = 1 };

#define SUM(member)                                                                                \
    { #member, LACE_FIELD_REAL, offsetof(lace_epoch_sums, member), 0, -INFINITY, INFINITY }
static const lace_field_spec sum_fields[] = {
    SUM(loss),    SUM(weight),           SUM(items),         SUM(mistakes),     SUM(samples),
    SUM(seconds), SUM(measured_samples), SUM(multiply_adds), SUM(active_sites), SUM(field_sites),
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

lace_status lace_training_model(lace_training *training, lace_model **model) {
    LACE_TRY(lace_engine_model(training->engine, model));
    const lace_status status = check_finite(*model, training->step);
    if (status != LACE_OK) {
        lace_model_free(*model);
        *model = NULL;
    }
    return status;
}

static lace_status fill_record(const lace_training *training, json_t *record) {
    LACE_TRY(lace_json_made(record));
    LACE_TRY(lace_put_count(record, "format", RECORD_FORMAT));
    LACE_TRY(lace_put_count(record, "seed", (int64_t)training->job->compute.seed));
    LACE_TRY(lace_put_count(record, "samples", training->train.source->count));
    LACE_TRY(lace_put_count(record, "processes", training->team.size));
    LACE_TRY(lace_put_count(record, "step", training->step));
    LACE_TRY(lace_put_count(record, "best_epoch", training->best_epoch));
    LACE_TRY(lace_json_set(record, "history", json_incref(training->history)));
    if (training->outcome)
        LACE_TRY(lace_json_set(record, "outcome", json_incref(training->outcome)));
    json_t *sums = NULL;
    LACE_TRY(lace_put_object(record, "sums", &sums));
    for (const lace_field_spec *field = sum_fields; field->key; field++) {
        const double sum = *(const double *)((const char *)&training->sums + field->offset);
        if (isfinite(sum)) LACE_TRY(lace_put_figure(sums, field->key, sum));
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
    if (training->saved.model && training->saved.step == training->step) return LACE_OK;
    lace_model_free(training->saved_before.model);
    training->saved_before = training->saved;
    training->saved = (lace_snapshot){lace_model_retain(checkpoint->model), training->step};
    return LACE_OK;
}

lace_status lace_training_save(lace_training *training) {
    if (training->team.rank > 0) return LACE_OK;
    lace_checkpoint checkpoint = {.best = training->best};
    const lace_status status = save(training, &checkpoint);
    checkpoint.best = NULL;
    lace_checkpoint_free(&checkpoint);
    training->saved_at = lace_seconds();
    return status;
}

static lace_status save_good_weights(lace_training *training, lace_snapshot *good) {
    const int64_t failed = lace_learner_failed_step(training->learner);
    if (training->data_at_fault) {
        good->step = failed;
        LACE_TRY(lace_training_model(training, &good->model));
    } else {
        const bool untried = failed >= 0 && failed <= training->saved.step;
        *good = untried && training->saved_before.model ? training->saved_before : training->saved;
        lace_model_retain(good->model);
    }
    return lace_model_save(good->model, training->folder.paths[LACE_FILE_MODEL]);
}

lace_status lace_training_salvage(lace_training *training) {
    if (!training->saved.model) return LACE_ERROR_DIVERGED;
    char cause[LACE_MESSAGE_BYTES];
    snprintf(cause, sizeof cause, "%s", lace_last_error());
    lace_snapshot good = {0};
    const lace_status status = save_good_weights(training, &good);
    lace_model_free(good.model);
    if (status != LACE_OK) return lace_error_prefix("%s", cause), LACE_ERROR_DIVERGED;
    return LACE_FAIL(LACE_ERROR_DIVERGED, "%s; the last good weights, after step %lld, are in %s",
                     cause, (long long)good.step, training->folder.paths[LACE_FILE_MODEL]);
}

/* A key, other than `ignored`, that the objects do not agree on; or NULL. */
static const char *difference(json_t *first, json_t *second, const char *ignored) {
    json_t *const objects[] = {first, second};
    for (int side = 0; side < 2; side++) {
        const char *key = NULL;
        json_t *value = NULL;
        json_object_foreach(objects[side], key, value) {
            if (strcmp(key, ignored) != 0 &&
                !json_equal(value, json_object_get(objects[!side], key)))
                return key;
        }
    }
    return NULL;
}

static int64_t recorded(const lace_checkpoint *checkpoint, const char *key) {
    return json_integer_value(json_object_get(checkpoint->record, key));
}

/* Only the number of epochs may change, so that a run can be made longer. */
static lace_status check_same_run(const lace_training *training,
                                  const lace_checkpoint *checkpoint) {
    if (recorded(checkpoint, "format") != RECORD_FORMAT)
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED, "written by another version of lacenet");
    json_t *before = (json_t *)lace_model_json(checkpoint->model);
    json_t *now = (json_t *)lace_model_json(training->train.model);
    const char *key = difference(before, now, "train");
    if (!key)
        key = difference(json_object_get(before, "train"), json_object_get(now, "train"), "epochs");
    if (!key && recorded(checkpoint, "seed") != (int64_t)training->job->compute.seed) key = "seed";
    if (!key && recorded(checkpoint, "samples") != training->train.source->count) key = "samples";
    if (!key && recorded(checkpoint, "processes") != training->team.size) key = "processes";
    if (!key) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA,
                     "is of a run that differs in \"%s\"; resume with the same network, data and "
                     "flags, or start again with --overwrite alone",
                     key);
}

static lace_status restore(lace_training *training, lace_checkpoint *checkpoint) {
    LACE_TRY(check_same_run(training, checkpoint));
    json_t *history = json_object_get(checkpoint->record, "history");
    const int64_t epochs = (int64_t)json_array_size(history);
    const int64_t step = recorded(checkpoint, "step"), best = recorded(checkpoint, "best_epoch");
    if (!json_is_array(history) || step < epochs * training->steps_per_epoch ||
        step > (epochs + 1) * training->steps_per_epoch || best < 0 || best > epochs ||
        (best > 0) != (checkpoint->best != NULL))
        return LACE_FAIL(LACE_ERROR_DATA, "its record of the run is damaged");
    LACE_TRY(lace_fields_read(sum_fields, json_object_get(checkpoint->record, "sums"), 0,
                              &training->sums));

    lace_model *model = training->train.model;
    LACE_TRY(
        lace_model_copy_layers(model, checkpoint->model, lace_model_describe(model)->layer_count));
    json_decref(training->history);
    training->history = json_incref(history);
    training->outcome = json_incref(json_object_get(checkpoint->record, "outcome"));
    training->step = step;
    training->best_epoch = (int32_t)best;
    training->best = checkpoint->best;
    checkpoint->best = NULL;
    return LACE_OK;
}

lace_status lace_training_restore(lace_training *training, lace_checkpoint *checkpoint) {
    LACE_TRY_IN(restore(training, checkpoint), "%s", training->folder.paths[LACE_FILE_CHECKPOINT]);
    return LACE_OK;
}
