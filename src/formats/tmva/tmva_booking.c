/* TMVA's booking strings, as given to Factory::BookMethod. */
#include "base/buffer.h"
#include "formats/tables/table.h"
#include "formats/tmva/tmva_method.h"
#include "formats/tmva/tmva_options.h"

#include <math.h>
#include <string.h>

static const double default_epsilon = 1e-4;

typedef struct booking {
    lace_tmva_options options;
    const lace_source *training; /* or NULL */
    const lace_warnings *warnings;
    int32_t outputs; /* that the training data call for, or 0 */
    lace_tmva_method method;
} booking;

static bool is_empty(lace_span span) { return span.begin == span.end; }

static lace_status read_count(lace_span *fields, const char *name, int32_t *count) {
    const lace_span text = lace_tmva_cut(fields, '|');
    int64_t number;
    if (!lace_span_integer(text, &number) || number < 0 || number > INT32_MAX)
        return LACE_FAIL(LACE_ERROR_DATA, "%s is \"%.*s\", not a whole number", name,
                         LACE_SPAN_ARGS(text));
    *count = (int32_t)number;
    return LACE_OK;
}

static lace_status count_variables(booking *b, int32_t *variables) {
    *variables = 0;
    if (b->training && b->training->kind != LACE_RAW_EVENT) return LACE_OK;
    LACE_TRY(lace_tmva_describe_table(b->options.no_negative_weights, b->method.input));
    if (!b->training) return LACE_OK;
    lace_raw raw;
    LACE_TRY(b->training->get(b->training, 0, &b->method.pool, &raw));
    *variables = raw.event.value_count;
    return lace_table_name_columns(b->training, b->method.input);
}

static lace_status read_input_layout(booking *b) {
    int32_t variables, sizes[3] = {1, 1, 0};
    LACE_TRY(count_variables(b, &variables));
    lace_span fields = b->options.values[LACE_TMVA_INPUT_LAYOUT];
    /* The last size is the width. Of two, TMVA takes the first for the depth. */
    int given = 0;
    for (; !is_empty(fields); given++) {
        if (given == LACE_COUNT_OF(sizes))
            return LACE_FAIL(LACE_ERROR_DATA, "expected at most depth|height|width");
        if (given > 0) sizes[0] = sizes[1], sizes[1] = sizes[2];
        LACE_TRY(read_count(&fields, "a size", &sizes[2]));
    }
    if (given == 2) sizes[0] = sizes[1], sizes[1] = 1;
    if (sizes[2] == 0) {
        if (!variables)
            return LACE_FAIL(LACE_ERROR_DATA, "it is needed without a table of training events");
        sizes[0] = 1, sizes[1] = 1, sizes[2] = variables;
    }
    LACE_TRY(lace_tmva_image(sizes[0], sizes[1], sizes[2], &b->method.shape));
    if (!variables || variables == lace_tmva_values(b->method.shape)) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA, "%d|%d|%d takes %d variables, but %s has %d", sizes[0],
                     sizes[1], sizes[2], lace_tmva_values(b->method.shape), b->training->path,
                     variables);
}

static bool read_width(lace_span text, int32_t variables, int32_t *width) {
    const double value = lace_tmva_formula(text, variables);
    if (!(value >= 0 && value <= INT32_MAX)) return false;
    *width = (int32_t)value;
    return true;
}

static int find_activation(lace_span word) {
    return lace_tmva_find_word(lace_tmva_activations, LACE_TMVA_ACTIVATIONS, word);
}

/* The width and activation come in either order, and the word DENSE may be left out. */
static lace_status read_dense(const booking *b, lace_span fields, lace_tmva_layer *layer) {
    layer->activation = find_activation(lace_span_of("TANH"));
    while (!is_empty(fields)) {
        const lace_span word = lace_tmva_cut(&fields, '|');
        if (find_activation(word) >= 0)
            layer->activation = find_activation(word);
        else if (!read_width(word, lace_tmva_values(b->method.shape), &layer->depth))
            return LACE_FAIL(LACE_ERROR_UNSUPPORTED,
                             "\"%.*s\" is not a supported layer (CONV, MAXPOOL, RESHAPE, DENSE, "
                             "BNORM), an activation or a width",
                             LACE_SPAN_ARGS(word));
    }
    if (layer->depth == 0) layer->depth = LACE_MAX(b->outputs, 1);
    return LACE_OK;
}

static lace_status read_batch_norm(lace_span *fields, lace_tmva_layer *layer) {
    layer->momentum = -1;
    layer->epsilon = default_epsilon;
    double *const values[] = {&layer->momentum, &layer->epsilon};
    for (int i = 0; i < LACE_COUNT_OF(values) && !is_empty(*fields); i++)
        if (!lace_span_double(lace_tmva_cut(fields, '|'), values[i]) || !isfinite(*values[i]))
            return LACE_FAIL(LACE_ERROR_DATA, "expected BNORM|momentum|epsilon");
    return LACE_OK;
}

static lace_status read_attributes(lace_span *fields, lace_tmva_layer *layer) {
    const struct lace_tmva_attribute *attribute = lace_tmva_layer_types[layer->kind].attributes;
    for (; attribute->name; attribute++) {
        int32_t *value = lace_tmva_attribute_of(layer, attribute);
        lace_span rest = *fields;
        const lace_span word = lace_tmva_cut(&rest, '|');
        if (layer->kind == LACE_TMVA_RESHAPE && lace_span_is(word, "FLAT")) {
            layer->flattening = 1;
            *fields = rest;
            break;
        }
        if (value == &layer->activation) {
            *value = find_activation(is_empty(word) ? lace_span_of("TANH") : word);
            *fields = rest;
            if (*value < 0)
                return LACE_FAIL(LACE_ERROR_DATA, "unknown activation \"%.*s\"",
                                 LACE_SPAN_ARGS(word));
        } else if (value != &layer->flattening) {
            LACE_TRY(read_count(fields, attribute->name, value));
        }
    }
    return LACE_OK;
}

static lace_status read_layer(booking *b, lace_span text) {
    lace_span fields = text;
    const lace_span word = lace_tmva_cut(&fields, '|');
    lace_tmva_layer layer = {0}, *added;
    while (layer.kind < LACE_TMVA_KINDS &&
           !lace_span_is(word, lace_tmva_layer_types[layer.kind].word))
        layer.kind++;
    if (layer.kind == LACE_TMVA_KINDS) layer.kind = LACE_TMVA_DENSE, fields = text;
    if (layer.kind == LACE_TMVA_DENSE) {
        LACE_TRY(read_dense(b, fields, &layer));
    } else {
        LACE_TRY(layer.kind == LACE_TMVA_BATCH_NORM ? read_batch_norm(&fields, &layer)
                                                    : read_attributes(&fields, &layer));
        if (!is_empty(fields))
            return LACE_FAIL(LACE_ERROR_DATA, "\"%.*s\" is left over", LACE_SPAN_ARGS(fields));
    }
    return lace_tmva_add_layer(&b->method, &layer, &added);
}

static lace_status read_layout(booking *b) {
    for (lace_span rest = b->options.values[LACE_TMVA_LAYOUT]; !is_empty(rest);) {
        const lace_span text = lace_tmva_cut(&rest, ',');
        if (!is_empty(text)) LACE_TRY_IN(read_layer(b, text), "%.*s", LACE_SPAN_ARGS(text));
    }
    return b->method.layer_count ? LACE_OK : LACE_FAIL(LACE_ERROR_DATA, "it has no layers");
}

/* Decides what can be before the layout is read; LACE_TMVA_TASKS leaves it to the last width. */
static lace_status choose_task(booking *b) {
    const lace_source *data = b->training;
    const bool targets = data && data->labelling == LACE_TARGETS_PER_SAMPLE;
    const int32_t classes = data ? data->classes.count : 0;
    int task = LACE_TMVA_TASKS;
    if (!is_empty(b->options.values[LACE_TMVA_TASK]))
        task = lace_tmva_find_name(b->options.values[LACE_TMVA_TASK], lace_tmva_task_names,
                                   LACE_TMVA_TASKS);
    else if (targets || (!data && lace_span_is(b->options.values[LACE_TMVA_LOSS], "SUMOFSQUARES")))
        task = LACE_TMVA_REGRESSION;
    else if (classes > 2 || lace_span_is(b->options.values[LACE_TMVA_LOSS], "MUTUALEXCLUSIVE"))
        task = LACE_TMVA_MULTICLASS;
    if (task < 0)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "AnalysisType is \"%.*s\", not Classification, Multiclass or Regression",
                         LACE_SPAN_ARGS(b->options.values[LACE_TMVA_TASK]));
    b->method.task = (lace_tmva_task)task;
    if (task == LACE_TMVA_MULTICLASS) b->outputs = classes;
    if (task == LACE_TMVA_REGRESSION)
        b->outputs = (int32_t)json_array_size(json_object_get(b->method.input, "targets"));
    if (!data || (task == LACE_TMVA_REGRESSION ? targets : classes >= 2)) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA, "%s needs %s", data->path,
                     task == LACE_TMVA_REGRESSION
                         ? "a column of targets"
                         : "a column of labels with at least two classes, or of targets");
}

/* Without training data, classes and targets are named by number. */
static lace_status name_outputs(booking *b, int32_t outputs) {
    lace_tmva_method *method = &b->method;
    if (method->task == LACE_TMVA_REGRESSION) {
        if (b->training) return LACE_OK;
        LACE_TRY(lace_json_set(method->input, "targets", json_array()));
        for (int32_t i = 0; i < outputs; i++)
            LACE_TRY(lace_json_append(json_object_get(method->input, "targets"),
                                      json_sprintf("target%d", i)));
        return LACE_OK;
    }
    const int32_t count = b->training ? b->training->classes.count : LACE_MAX(outputs, 2);
    if (method->task == LACE_TMVA_BINARY && count != 2)
        return LACE_FAIL(LACE_ERROR_DATA, "Classification takes two classes, not %d", count);
    for (int32_t i = 0; i < count; i++)
        LACE_TRY(lace_json_append(method->classes, b->training
                                                       ? json_string(b->training->classes.items[i])
                                                       : json_sprintf("%d", i)));
    return LACE_OK;
}

static lace_status read_output(booking *b) {
    static const char functions[LACE_TMVA_TASKS] = {'S', 'M', 'I'};
    lace_tmva_method *method = &b->method;
    const int32_t outputs = lace_tmva_top(method).depth;
    if (method->task == LACE_TMVA_TASKS)
        method->task = outputs > 1 ? LACE_TMVA_MULTICLASS : LACE_TMVA_BINARY;
    method->output = functions[method->task];
    const lace_span loss = b->options.values[LACE_TMVA_LOSS];
    const bool squares = lace_span_is(loss, "SUMOFSQUARES");
    if (!is_empty(loss) && !squares && !lace_span_is(loss, "CROSSENTROPY") &&
        !lace_span_is(loss, "MUTUALEXCLUSIVE"))
        return LACE_FAIL(LACE_ERROR_DATA,
                         "ErrorStrategy is \"%.*s\", not CROSSENTROPY, MUTUALEXCLUSIVE or "
                         "SUMOFSQUARES",
                         LACE_SPAN_ARGS(loss));
    const bool regression = method->task == LACE_TMVA_REGRESSION;
    if (regression && !is_empty(loss) && !squares)
        lace_warn(b->warnings,
                  "ErrorStrategy: regression trains on SUMOFSQUARES, as it does in TMVA");
    LACE_TRY(lace_json_set(method->train, "loss",
                           json_string(squares || regression ? "squared_error" : "cross_entropy")));
    return name_outputs(b, outputs);
}

static lace_status read_training(booking *b) {
    const lace_span word = b->options.values[LACE_TMVA_INITIALISATION];
    const int chosen = is_empty(word) ? 0
                                      : lace_tmva_find_word(lace_tmva_initialisations,
                                                            LACE_TMVA_INITIALISATIONS, word);
    if (chosen < 0)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "WeightInitialization is \"%.*s\", not XAVIER, XAVIERUNIFORM, GAUSS, "
                         "UNIFORM, IDENTITY or ZERO",
                         LACE_SPAN_ARGS(word));
    LACE_TRY(lace_json_set(b->method.train, "init",
                           json_string(lace_tmva_initialisations[chosen].name)));
    LACE_TRY(lace_tmva_check_strategy(b->options.values[LACE_TMVA_STRATEGY]));
    LACE_TRY(
        lace_tmva_read_strategy(b->options.values[LACE_TMVA_STRATEGY], b->warnings, &b->method));
    return lace_tmva_read_validation(b->options.values[LACE_TMVA_VALIDATION],
                                     b->training ? b->training->count : 0, &b->method);
}

static lace_status read_booking(lace_span text, booking *b) {
    LACE_TRY(lace_tmva_method_begin(&b->method));
    LACE_TRY(lace_tmva_read_options(text, &b->options));
    if (is_empty(b->options.values[LACE_TMVA_LAYOUT]))
        return LACE_FAIL(LACE_ERROR_DATA, "there is no Layout");
    if (b->options.pdfs)
        lace_warn(b->warnings, "CreateMVAPdfs: the network is the same, but the densities that "
                               "ROOT's GetProba and GetRarity need are not made");
    LACE_TRY_IN(read_input_layout(b), "InputLayout");
    LACE_TRY(choose_task(b));
    LACE_TRY_IN(read_layout(b), "Layout");
    LACE_TRY(read_output(b));
    LACE_TRY(read_training(b));
    LACE_TRY_IN(lace_tmva_book_transform(b->options.values[LACE_TMVA_TRANSFORM], b->training,
                                         b->warnings, &b->method),
                "VarTransform");
    return LACE_OK;
}

lace_status lace_tmva_book(lace_span text, const lace_source *training, uint64_t seed,
                           const lace_warnings *warnings, lace_model **model) {
    booking b = {.training = training, .warnings = warnings};
    lace_status status = read_booking(text, &b);
    if (status == LACE_OK) status = lace_tmva_build(&b.method, seed, model);
    if (status != LACE_OK) lace_error_prefix("TMVA booking");
    lace_tmva_method_free(&b.method);
    lace_buffer_free(&b.options.line);
    return status;
}
