/* What makes a run the same run: its network, the contents of its inputs, and its flags. */
#include "base/path.h"
#include "commands/facts.h"
#include "commands/train/fingerprint.h"
#include "commands/train/training.h"
#include "datasets/hierarchy.h"
#include "net/expand.h"

#include <string.h>

static const char START[] = "starting weights";

static lace_status put_data(lace_training *training, const char *key, const lace_source *source) {
    uint64_t print = 0;
    if (source) LACE_TRY(lace_fingerprint_source(source, training->job->compute.threads, &print));
    return lace_put_count(training->identity, key, (int64_t)print);
}

static lace_status put_hierarchy(lace_training *training) {
    const lace_run_options *run = &training->job->run;
    lace_tree *tree = NULL;
    uint64_t print = 0;
    if (run->hierarchy) LACE_TRY(lace_hierarchy_load(run->hierarchy, run, &tree));
    lace_fingerprint_tree(tree ? tree : training->train.source->tree, &print);
    lace_tree_free(tree);
    return lace_put_count(training->identity, "hierarchy", (int64_t)print);
}

/* The run's own model changes as it goes on, and another need not be kept once it has begun. */
static lace_status put_start(lace_training *training) {
    const lace_train_options *options = &training->options;
    const bool weighted = training->blueprint.model && !training->blueprint.booking.size;
    const char *const paths[] = {weighted ? options->network : NULL, options->start_from};
    uint64_t print = 0;
    for (int i = 0; i < LACE_COUNT_OF(paths); i++) {
        if (!paths[i]) continue;
        if (!lace_path_exists(paths[i]) ||
            lace_path_same_file(paths[i], training->folder.paths[LACE_FILE_MODEL]) ||
            lace_path_same_file(paths[i], training->folder.paths[LACE_FILE_CHECKPOINT]))
            return LACE_OK;
        LACE_TRY(lace_fingerprint_file(paths[i], &print));
    }
    return print
               ? lace_put_count(training->identity, START, (int64_t)(print + options->start_layers))
               : LACE_OK;
}

lace_status lace_training_identify(lace_training *training) {
    const char *precision = lace_precision_name(training->job->compute.precision);
    if (!precision) precision = json_string_value(json_object_get(training->asked, "precision"));
    LACE_TRY(lace_json_made(training->identity = json_object()));
    LACE_TRY(lace_put_text(training->identity, "precision", precision ? precision : "fp32"));
    LACE_TRY(put_data(training, "training data", training->train.source));
    LACE_TRY(put_data(training, "test data", training->test.source));
    LACE_TRY(put_hierarchy(training));
    const lace_train_options *options = &training->options;
    const char *const flags[][2] = {{"--classes", options->classes},
                                    {"--bounds", options->bounds},
                                    {"--freeze", options->freeze},
                                    {"--balance", options->balance ? "" : NULL}};
    for (int i = 0; i < LACE_COUNT_OF(flags); i++)
        if (flags[i][1]) LACE_TRY(lace_put_text(training->identity, flags[i][0], flags[i][1]));
    return put_start(training);
}

/* A key that the objects do not agree on, other than `ignored`; or NULL. */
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

/* Only the number of epochs may change, so that a run of one phase can be made longer. */
static const char *network_difference(json_t *before, json_t *now, const json_t *stored) {
    const bool phased = json_object_get(json_object_get(stored, "train"), "phases");
    const char *key = difference(before, now, "train");
    return key ? key
               : difference(json_object_get(before, "train"), json_object_get(now, "train"),
                            phased ? "" : "epochs");
}

/* Whether they give two values for one thing. Resolving adds keys, and turns a number or "auto"
 * into a list. */
static bool contradicts(json_t *asked, json_t *resolved) {
    const char *key = NULL;
    json_t *value = NULL;
    if (json_is_number(asked) && json_is_number(resolved))
        return json_number_value(asked) != json_number_value(resolved);
    if (json_is_boolean(asked) && json_is_boolean(resolved)) return asked != resolved;
    if (!resolved || !asked || json_typeof(asked) != json_typeof(resolved)) return false;
    if (json_is_string(asked))
        return strcmp(json_string_value(asked), "auto") != 0 && !json_equal(asked, resolved);
    bool found = json_array_size(asked) != json_array_size(resolved);
    for (size_t i = 0; i < json_array_size(asked); i++)
        found |= contradicts(json_array_get(asked, i), json_array_get(resolved, i));
    json_object_foreach(asked, key, value) found |=
        contradicts(value, json_object_get(resolved, key));
    return found;
}

static lace_status compare_input_overrides(const lace_job *job, json_t *stored, const char **key) {
    json_t *changed = json_deep_copy(stored);
    lace_status status = lace_json_made(changed);
    for (const char *const *change = job->run.overrides; change && *change; change++)
        if (status == LACE_OK && !strncmp(*change, "input.", strlen("input.")))
            status = lace_network_override(changed, *change);
    if (contradicts(changed, stored)) *key = "input";
    json_decref(changed);
    return status;
}

/* A checkpoint from the first release holds only the resolved network. What a recipe's name or a
 * booking string stands for has changed since, so of those only the user's own part is compared. */
static lace_status compare_resolved(const lace_training *training, json_t *stored,
                                    const char **key) {
    const bool booked = training->blueprint.booking.size > 0;
    const bool built_in = booked || lace_blueprint_is_recipe(training->options.network);
    json_t *train = json_object_get(training->asked, "train"), *expanded = NULL, *value = NULL;
    json_t *stored_train = json_object_get(stored, "train");
    const char *name = NULL;
    if (!built_in) *key = difference(stored_train, train, "epochs");
    json_object_foreach(train, name, value) {
        const json_t *old = json_object_get(stored_train, name);
        if (strcmp(name, "epochs") != 0 && !json_equal(value, old) &&
            (lace_overrides_training(training->job, name) || (booked && old)))
            *key = name;
    }
    LACE_TRY(lace_network_expand(training->asked, &expanded));
    if (!booked &&
        contradicts(json_object_get(expanded, "layers"), json_object_get(stored, "layers")))
        *key = "layers";
    json_decref(expanded);
    json_object_foreach(training->asked, name, value) {
        if (!built_in && value != train && strcmp(name, "layers") != 0 &&
            contradicts(value, json_object_get(stored, name)))
            *key = name;
    }
    return built_in ? compare_input_overrides(training->job, stored, key) : LACE_OK;
}

static const char *flag_difference(const lace_training *training, const json_t *record) {
    const struct {
        const char *key;
        int64_t value;
    } counts[] = {{"seed", (int64_t)training->job->compute.seed},
                  {"samples", training->train.source->count},
                  {"processes", training->team.size}};
    for (int i = 0; i < LACE_COUNT_OF(counts); i++)
        if (json_integer_value(json_object_get(record, counts[i].key)) != counts[i].value)
            return counts[i].key;
    return NULL;
}

static lace_status refuse(const char *what, const char *quote) {
    return LACE_FAIL(
        LACE_ERROR_DATA,
        "is of a run that differs in %s%s%s; resume with the same network, data and flags, "
        "or start again with --overwrite alone",
        quote[0] ? quote : "its ", what, quote);
}

lace_status lace_training_check_same(lace_training *training, const lace_checkpoint *checkpoint) {
    if (lace_figure_get(checkpoint->record, "format") != LACE_RECORD_FORMAT)
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED, "written by another version of lacenet");
    json_t *stored = (json_t *)lace_model_json(checkpoint->model);
    json_t *before = json_object_get(checkpoint->record, "network");
    const char *key = NULL;
    if (!before) LACE_TRY(compare_resolved(training, stored, &key));
    /* The run's own model may stand for the network that it was made from. */
    if (before && network_difference(stored, training->asked, stored))
        key = network_difference(before, training->asked, stored);
    if (key) return refuse(key, "\"");

    json_t *identity = json_object_get(checkpoint->record, "identity");
    json_t *start = json_object_get(identity, START);
    if (start && !json_object_get(training->identity, START))
        LACE_TRY(lace_json_set(training->identity, START, json_incref(start)));
    if (identity && (key = difference(training->identity, identity, ""))) return refuse(key, "");
    if ((key = flag_difference(training, checkpoint->record))) return refuse(key, "\"");
    if (before) {
        json_decref(training->asked);
        training->asked = json_incref(before);
    }
    return LACE_OK;
}
