/* TMVA's TrainingStrategy and ValidationSize, as the "train" section of a network. */
#include "formats/tmva/tmva_method.h"

#include <math.h>
#include <string.h>

typedef struct setting {
    const char *word, *key;
    const char *optimizer; /* the only one that reads it, or NULL */
    double fallback;       /* TMVA's */
    double low, high;
    bool whole;
} setting;

static const setting settings[] = {
    {"LearningRate", "lr", NULL, 1e-5, 0, 1e6},
    {"BatchSize", "batch_size", NULL, 30, 1, INT32_MAX, true},
    {"MaxEpochs", "epochs", NULL, 2000, 1, INT32_MAX, true},
    {"ConvergenceSteps", "patience", NULL, 100, 0, INT32_MAX, true},
    {"TestRepetitions", "validate_every", NULL, 1, 1, INT32_MAX, true},
    {"Momentum", "momentum", "sgd", 0.3, 0, 1},
    {"Momentum", "momentum", "rmsprop", 0.3, 0, 1},
    {"ADAM_beta1", "beta1", "adam", 0.9, 0, 1},
    {"ADAM_beta2", "beta2", "adam", 0.999, 0, 1},
    {"ADAM_eps", "eps", "adam", 1e-7, 0, 1},
    {"ADAGRAD_eps", "eps", "adagrad", 1e-8, 0, 1},
    {"RMSPROP_rho", "beta2", "rmsprop", 0.9, 0, 1},
    {"RMSPROP_eps", "eps", "rmsprop", 1e-7, 0, 1},
    {"ADADELTA_rho", "beta2", "adadelta", 0.95, 0, 1},
    {"ADADELTA_eps", "eps", "adadelta", 1e-8, 0, 1},
};

static const lace_tmva_choice optimizers[] = {{"ADAM", "adam"},
                                              {"SGD", "sgd"},
                                              {"ADAGRAD", "adagrad"},
                                              {"RMSPROP", "rmsprop"},
                                              {"ADADELTA", "adadelta"}};

/* Keys read apart from the table, then those that change nothing here. */
static const char *const other_words[] = {"Optimizer",     "Regularization", "WeightDecay",
                                          "DropConfig",    "Repetitions",    "DropRepetitions",
                                          "Multithreading"};

static const char default_strategy[] = "LearningRate=1e-3,Momentum=0", default_validation[] = "20%";

/* Takes the next KEY=VALUE off a list parted by commas. */
static bool next_pair(lace_span *rest, lace_span *key, lace_span *value) {
    if (rest->begin == rest->end) return false;
    lace_span pair = lace_tmva_cut(rest, ',');
    *key = lace_tmva_cut(&pair, '=');
    *value = lace_span_trim(pair);
    return true;
}

static bool find(lace_span phase, const char *word, lace_span *value) {
    for (lace_span key; next_pair(&phase, &key, value);)
        if (lace_span_is(key, word)) return true;
    return false;
}

static lace_status check_phase(lace_span phase) {
    for (lace_span key, value, later; next_pair(&phase, &key, &value);) {
        const int other = lace_tmva_find_name(key, other_words, LACE_COUNT_OF(other_words));
        const char *word = other < 0 ? NULL : other_words[other];
        for (int i = 0; i < LACE_COUNT_OF(settings); i++)
            if (lace_span_is(key, settings[i].word)) word = settings[i].word;
        if (!word && key.begin != key.end)
            return LACE_FAIL(LACE_ERROR_DATA, "unknown key \"%.*s\"", LACE_SPAN_ARGS(key));
        if (word && find(phase, word, &later) && !lace_span_equal(value, later))
            return LACE_FAIL(LACE_ERROR_DATA, "%s is given twice, as \"%.*s\" and as \"%.*s\"",
                             word, LACE_SPAN_ARGS(value), LACE_SPAN_ARGS(later));
    }
    return LACE_OK;
}

lace_status lace_tmva_check_strategy(lace_span option) {
    while (option.begin != option.end)
        LACE_TRY_IN(check_phase(lace_tmva_cut(&option, '|')), "TrainingStrategy");
    return LACE_OK;
}

static lace_status read_setting(lace_span phase, const setting *wanted, json_t *train) {
    double number = wanted->fallback;
    lace_span text;
    if (find(phase, wanted->word, &text) &&
        !(lace_span_double(text, &number) && number >= wanted->low && number <= wanted->high &&
          (!wanted->whole || number == floor(number))))
        return LACE_FAIL(LACE_ERROR_DATA, "%s is \"%.*s\", not a %snumber from %.0f to %.0f",
                         wanted->word, LACE_SPAN_ARGS(text), wanted->whole ? "whole " : "",
                         wanted->low, wanted->high);
    return lace_json_set(train, wanted->key,
                         wanted->whole ? json_integer((json_int_t)number) : json_real(number));
}

static lace_status read_optimizer(lace_span phase, json_t *train) {
    lace_span word;
    const int chosen = find(phase, "Optimizer", &word)
                           ? lace_tmva_find_word(optimizers, LACE_COUNT_OF(optimizers), word)
                           : 0;
    if (chosen < 0)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "Optimizer is \"%.*s\", not SGD, ADAM, ADAGRAD, RMSPROP or ADADELTA",
                         LACE_SPAN_ARGS(word));
    const char *name = optimizers[chosen].name;
    LACE_TRY(lace_json_set(train, "optimizer", json_string(name)));
    for (int i = 0; i < LACE_COUNT_OF(settings); i++)
        if (!settings[i].optimizer || strcmp(settings[i].optimizer, name) == 0)
            LACE_TRY(read_setting(phase, &settings[i], train));
    return LACE_OK;
}

static lace_status read_penalty(lace_span phase, json_t *train) {
    lace_span word;
    if (!find(phase, "Regularization", &word) || lace_span_is(word, "None")) return LACE_OK;
    if (!lace_span_is(word, "L1") && !lace_span_is(word, "L2"))
        return LACE_FAIL(LACE_ERROR_DATA, "Regularization is \"%.*s\", not None, L1 or L2",
                         LACE_SPAN_ARGS(word));
    const setting decay = {"WeightDecay", lace_span_is(word, "L1") ? "l1" : "l2", .high = 1e6};
    return read_setting(phase, &decay, train);
}

/* `later` counts the phases after the first from 0, and is -1 for the first. */
static lace_status set_dropout(lace_tmva_method *method, lace_tmva_layer *layer, int later,
                               double rate) {
    if (later < 0) layer->dropout = rate;
    if (later >= 0 && !layer->later_dropout && rate != layer->dropout) {
        LACE_TAKE(&method->pool, layer->later_dropout, LACE_TMVA_MAX_PHASES);
        for (int i = 0; i < later; i++) layer->later_dropout[i] = layer->dropout;
    }
    if (later >= 0 && layer->later_dropout) layer->later_dropout[later] = rate;
    return LACE_OK;
}

static lace_status read_dropout(lace_span phase, int later, const lace_warnings *warnings,
                                lace_tmva_method *method) {
    lace_span rates, word;
    if (!find(phase, "DropConfig", &rates)) rates = lace_span_of("");
    for (int32_t i = 0; lace_span_word(&rates, "+", &word) || i < method->layer_count; i++) {
        lace_tmva_layer *layer = i < method->layer_count ? &method->layers[i] : NULL;
        double rate = 0;
        if (word.begin != word.end && (!lace_span_double(word, &rate) || !(rate >= 0 && rate < 1)))
            return LACE_FAIL(LACE_ERROR_DATA, "DropConfig holds \"%.*s\", not a share below 1",
                             LACE_SPAN_ARGS(word));
        if (layer && (layer->kind == LACE_TMVA_DENSE || layer->kind == LACE_TMVA_POOL))
            LACE_TRY(set_dropout(method, layer, later, rate));
        else if (rate > 0)
            lace_warn(warnings, "DropConfig: layer %d (%s) ignores dropout, as it does in TMVA",
                      i + 1, layer ? lace_tmva_layer_types[layer->kind].word : "beyond the last");
    }
    return LACE_OK;
}

static lace_status read_phase(lace_span phase, json_t *train) {
    LACE_TRY(read_optimizer(phase, train));
    if (json_integer_value(json_object_get(train, "validate_every")) == 1)
        json_object_del(train, "validate_every");
    return read_penalty(phase, train);
}

/* A phase takes the keys that it lacks from the first, whereas TMVA's starts from the defaults. */
static lace_status read_later_phase(lace_span phase, json_t *first) {
    static const struct {
        const char *key;
        int fallback;
    } optional[] = {{"l1", 0}, {"l2", 0}, {"validate_every", 1}};
    if (!json_object_get(first, "phases")) LACE_TRY(lace_json_set(first, "phases", json_array()));
    json_t *train = json_object();
    LACE_TRY(lace_json_append(json_object_get(first, "phases"), train));
    LACE_TRY(read_phase(phase, train));
    for (int i = 0; i < LACE_COUNT_OF(optional); i++)
        if (json_object_get(first, optional[i].key) && !json_object_get(train, optional[i].key))
            LACE_TRY(lace_json_set(train, optional[i].key, json_integer(optional[i].fallback)));
    return LACE_OK;
}

static lace_status read_phases(lace_span option, const lace_warnings *warnings,
                               lace_tmva_method *method) {
    for (int later = -1; option.begin != option.end;) {
        const lace_span phase = lace_tmva_cut(&option, '|');
        if (phase.begin == phase.end) continue;
        if (later + 1 == LACE_TMVA_MAX_PHASES)
            return LACE_FAIL(LACE_ERROR_DATA, "more than %d phases", LACE_TMVA_MAX_PHASES);
        LACE_TRY((later < 0 ? read_phase : read_later_phase)(phase, method->train));
        LACE_TRY(read_dropout(phase, later++, warnings, method));
    }
    return LACE_OK;
}

lace_status lace_tmva_read_strategy(lace_span option, const lace_warnings *warnings,
                                    lace_tmva_method *method) {
    lace_span rest = option, word;
    for (int32_t i = 0; i < method->layer_count; i++) method->layers[i].later_dropout = NULL;
    if (!lace_span_word(&rest, "|", &word)) option = lace_span_of(default_strategy);
    LACE_TRY_IN(read_phases(option, warnings, method), "TrainingStrategy");
    return LACE_OK;
}

/* Without validation there is nothing to wait for. */
static void drop_patience(json_t *train) {
    json_object_del(train, "patience");
    json_object_del(train, "validate_every");
    const json_t *phases = json_object_get(train, "phases");
    for (size_t i = 0; i < json_array_size(phases); i++) drop_patience(json_array_get(phases, i));
}

lace_status lace_tmva_read_validation(lace_span option, int64_t events, lace_tmva_method *method) {
    lace_span text = lace_span_trim(option);
    if (text.begin == text.end) text = lace_span_of(default_validation);
    const bool percent = text.end[-1] == '%';
    double size;
    if (lace_span_double(lace_span_trim((lace_span){text.begin, text.end - percent}), &size)) {
        const double share = percent ? size / 100 : size < 1 ? size : size / (double)events;
        if (share == 0) drop_patience(method->train);
        if (share >= 0 && share < 1)
            return lace_json_set(method->train, "validation", json_real(share));
    }
    return LACE_FAIL(LACE_ERROR_DATA,
                     "ValidationSize is \"%.*s\", not a share (20%% or 0.2) or a count below that "
                     "of the training events (%lld)",
                     LACE_SPAN_ARGS(text), (long long)events);
}

static const json_t *value_in(const json_t *phase, const json_t *first, const char *key) {
    const json_t *value = json_object_get(phase, key);
    return value ? value : json_object_get(first, key);
}

static void write_phase(const json_t *phase, const json_t *first, lace_buffer *out) {
    const char *name = json_string_value(value_in(phase, first, "optimizer"));
    const lace_tmva_choice *chosen = NULL;
    for (int i = 0; name && i < LACE_COUNT_OF(optimizers); i++)
        if (strcmp(optimizers[i].name, name) == 0) chosen = &optimizers[i];
    if (!chosen) {
        lace_buffer_print(out, "%s", default_strategy);
        return;
    }
    lace_buffer_print(out, "Optimizer=%s", chosen->word);
    for (int i = 0; i < LACE_COUNT_OF(settings); i++) {
        const json_t *value = value_in(phase, first, settings[i].key);
        if (value && (!settings[i].optimizer || strcmp(settings[i].optimizer, name) == 0))
            lace_buffer_print(out, ",%s=%.10g", settings[i].word, json_number_value(value));
    }
    const double l1 = json_number_value(value_in(phase, first, "l1"));
    const double l2 = json_number_value(value_in(phase, first, "l2"));
    if (l1 > 0 || l2 > 0)
        lace_buffer_print(out, ",Regularization=L%d,WeightDecay=%.10g", l2 > 0 ? 2 : 1,
                          l2 > 0 ? l2 : l1);
}

void lace_tmva_write_strategy(const json_t *train, lace_buffer *out) {
    write_phase(train, train, out);
    const json_t *phases = json_object_get(train, "phases");
    for (size_t i = 0; i < json_array_size(phases); i++) {
        lace_buffer_print(out, "|");
        write_phase(json_array_get(phases, i), train, out);
    }
}
