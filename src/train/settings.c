#include "train/settings.h"

#include "net/graph.h"

#include <string.h>

typedef struct section {
    lace_train_settings settings;
    json_t *init, *loss, *class_weights; /* read with the model */
} section;

static const char *const optimizers[] = {"sgd",     "nag",      "adam", "adagrad",
                                         "rmsprop", "adadelta", NULL};
static const char *const schedules[] = {"constant", "exponential", "cosine", "one_cycle", NULL};

enum { BY_OPTIMIZER = -1 };
static const struct {
    double lr, beta2;
} optimizer_defaults[] = {
    [LACE_SGD] = {0.01},           [LACE_NAG] = {0.1},
    [LACE_ADAM] = {0.001, 0.999},  [LACE_ADAGRAD] = {0.01},
    [LACE_RMSPROP] = {0.001, 0.9}, [LACE_ADADELTA] = {1, 0.95},
};

#define KEY(key, type) #key, LACE_FIELD_##type, offsetof(section, settings.key)

static const lace_field_spec fields[] = {
    {KEY(optimizer, CHOICE), LACE_SGD, .choices = optimizers},
    {KEY(lr, REAL), BY_OPTIMIZER, 0, 1e38},
    {KEY(momentum, REAL), 0.9, 0, 1},
    {KEY(beta1, REAL), 0.9, 0, 0.999999},
    {KEY(beta2, REAL), BY_OPTIMIZER, 0, 0.999999},
    {KEY(eps, REAL), 1e-8, 1e-30, 1e9},
    {KEY(weight_decay, REAL), 0, 0, 1e9},
    {KEY(l1, REAL), 0, 0, 1e9},
    {KEY(l2, REAL), 0, 0, 1e9},
    {KEY(clip, REAL), 0, 0, 1e38},
    {KEY(schedule, CHOICE), LACE_SCHEDULE_CONSTANT, .choices = schedules},
    {KEY(lr_decay, REAL), 0.01, 0, 1e9},
    {KEY(warmup, REAL), 0.3, 0, 1},
    {"loss", LACE_FIELD_JSON, offsetof(section, loss)},
    {"class_weights", LACE_FIELD_JSON, offsetof(section, class_weights)},
    {KEY(lovasz, REAL), 0, 0, 1e9},
    {KEY(accumulate, INT), 1, 1, INT32_MAX},
    {KEY(index_learning, BOOL), false},
    {KEY(share_batch_norm, BOOL), false},
    {"init", LACE_FIELD_JSON, offsetof(section, init)},
    {KEY(epochs, INT), 10, 0, INT32_MAX},
    {KEY(batch_size, INT), 100, 1, INT32_MAX},
    {KEY(copies, INT), 1, 1, INT32_MAX},
    {KEY(rescale, INT), 0, 0, INT32_MAX},
    {KEY(validation, REAL), 0, 0, 0.99},
    {KEY(validation_squares, REAL), 0, 0, 1e12},
    {KEY(patience, INT), 0, 0, INT32_MAX},
    {KEY(validate_every, INT), 1, 1, INT32_MAX},
    {KEY(phases, JSON)},
    {0},
};

static lace_status check_index_learning(const lace_model *model,
                                        const lace_train_settings *settings) {
    const lace_layer *last = lace_output_layer(model, 0);
    const bool alone = model->info.output_count == 1 && model->info.loss_count == 1;
    if (alone && last->type->filter && (last->traits & LACE_TAKES_SUBSETS) &&
        model->info.per_sample && model->losses->kind == LACE_LOSS_SOFTMAX &&
        !model->losses->labels && settings->accumulate == 1)
        return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA,
                     "\"index_learning\" needs a last layer that is linear, with a softmax and one "
                     "site for each sample, and cannot \"accumulate\"");
}

static lace_status read_section(const lace_model *model, lace_train_settings *settings) {
    section read = {0};
    LACE_TRY(lace_fields_parse(fields, json_object_get(model->json, "train"), 1, &read));
    *settings = read.settings;
    if (settings->lr == BY_OPTIMIZER) settings->lr = optimizer_defaults[settings->optimizer].lr;
    if (settings->beta2 == BY_OPTIMIZER)
        settings->beta2 = optimizer_defaults[settings->optimizer].beta2;
    if (settings->weight_decay > 0 && settings->optimizer != LACE_ADAM)
        return LACE_FAIL(LACE_ERROR_DATA, "\"weight_decay\" belongs to adam; with %s use \"l2\"",
                         optimizers[settings->optimizer]);
    bool softmax = false;
    for (int32_t i = 0; i < model->info.loss_count; i++)
        softmax |= model->losses[i].kind == LACE_LOSS_SOFTMAX;
    if (settings->lovasz > 0 && !softmax)
        return LACE_FAIL(LACE_ERROR_DATA, "\"lovasz\" needs the cross-entropy of a softmax");
    if (settings->phases && !json_is_array(settings->phases))
        return LACE_FAIL(LACE_ERROR_DATA, "\"phases\" must be a list of objects");
    return settings->index_learning ? check_index_learning(model, settings) : LACE_OK;
}

lace_status lace_train_settings_read(const lace_model *model, lace_train_settings *settings) {
    LACE_TRY_IN(read_section(model, settings), "\"train\"");
    return LACE_OK;
}

static bool is_among(const char *word, const char *const *words) {
    while (*words && strcmp(*words, word) != 0) words++;
    return *words;
}

const char *lace_train_key_unread(const json_t *train, const char *key) {
    static const struct {
        const char *key, *by, *readers[5];
    } rules[] = {{"momentum", "optimizer", {"sgd", "nag", "rmsprop"}},
                 {"beta1", "optimizer", {"adam"}},
                 {"beta2", "optimizer", {"adam", "rmsprop", "adadelta"}},
                 {"eps", "optimizer", {"adam", "adagrad", "rmsprop", "adadelta"}},
                 {"weight_decay", "optimizer", {"adam"}},
                 {"lr_decay", "schedule", {"exponential"}},
                 {"warmup", "schedule", {"one_cycle"}}};
    for (int i = 0; i < LACE_COUNT_OF(rules); i++) {
        if (strcmp(key, rules[i].key) != 0) continue;
        /* Of the two defaults, sgd and constant, only the first reads any of these. */
        const char *chosen = json_string_value(json_object_get(train, rules[i].by));
        return is_among(chosen ? chosen : "sgd", rules[i].readers) ? NULL : rules[i].by;
    }
    return NULL;
}

/* Only fields that prediction never reads, so that all phases train one model. */
static lace_status change_layer(json_t *layers, const char *name, json_t *changes) {
    static const char *const changeable[] = {"rate", "l1", "l2", NULL};
    json_t *layer = NULL, *value = NULL;
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const char *own = json_string_value(json_object_get(json_array_get(layers, i), "name"));
        if (own && !strcmp(own, name)) layer = json_array_get(layers, i);
    }
    if (!layer || !json_is_object(changes))
        return LACE_FAIL(LACE_ERROR_DATA, "\"%s\" must name a layer, and hold an object", name);
    const char *key = NULL;
    json_object_foreach(changes, key, value) {
        if (!is_among(key, changeable))
            return LACE_FAIL(LACE_ERROR_DATA,
                             "a layer's \"rate\", \"l1\" and \"l2\" may change, but not \"%s\"",
                             key);
        LACE_TRY(lace_json_set(layer, key, json_incref(value)));
    }
    return LACE_OK;
}

static lace_status enter_phase(json_t *network, json_t *phase) {
    static const char *const lasting[] = {
        "validation", "validation_squares", "loss",    "class_weights",
        "init",       "index_learning",     "rescale", "phases",
        NULL};
    json_t *train = json_object_get(network, "train"), *value = NULL;
    json_t *layers = json_object_get(phase, "layers");
    const char *key = NULL;
    void *next = NULL;
    if (!json_is_object(phase) || (layers && !json_is_object(layers)))
        return LACE_FAIL(LACE_ERROR_DATA, "it must be an object, and so must its \"layers\"");
    json_object_foreach(phase, key, value) {
        if (is_among(key, lasting) && !json_equal(value, json_object_get(train, key)))
            return LACE_FAIL(LACE_ERROR_DATA, "\"%s\" cannot change within a run", key);
        if (value != layers) LACE_TRY(lace_json_set(train, key, json_incref(value)));
    }
    json_object_foreach_safe(train, next, key, value) {
        const char *by = lace_train_key_unread(train, key);
        if (by && json_object_get(phase, key))
            return LACE_FAIL(LACE_ERROR_DATA, "its \"%s\" has no use for \"%s\"", by, key);
        if (by) json_object_del(train, key);
    }
    json_object_foreach(layers, key, value) {
        LACE_TRY(change_layer(json_object_get(network, "layers"), key, value));
    }
    return LACE_OK;
}

lace_status lace_phase_network(const json_t *network, int32_t phase, json_t **changed) {
    const json_t *phases = json_object_get(json_object_get(network, "train"), "phases");
    if (!(*changed = json_deep_copy(network))) return LACE_FAIL(LACE_ERROR_MEMORY, "out of memory");
    return enter_phase(*changed, json_array_get(phases, phase - 1));
}
