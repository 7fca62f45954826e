/* TMVA's variable transforms: Normalize and Decorrelation from a file, Normalize from data. */
#include "formats/tmva/tmva_method.h"

#include <math.h>
#include <string.h>

enum { SPECTATOR = -1, MAX_DECORRELATED = 8192 };

/* Quantities are numbered with the variables first, then the targets. */
typedef struct transform_reader {
    lace_tmva_method *method;
    const lace_warnings *warnings;
    json_t *first_with; /* "<element> <attribute> <value>" to the first such quantity */
    int32_t *selected;  /* the current transform's quantities */
    int64_t selected_count;
} transform_reader;

static int32_t variable_count(const lace_tmva_method *method) {
    return lace_tmva_values(method->shape);
}

static int64_t quantity_count(const lace_tmva_method *method) {
    return variable_count(method) +
           (int64_t)json_array_size(json_object_get(method->input, "targets"));
}

static const char *quantity_name(const lace_tmva_method *method, int64_t quantity) {
    const bool target = quantity >= variable_count(method);
    const json_t *names = json_object_get(method->input, target ? "targets" : "variables");
    const size_t place = (size_t)(target ? quantity - variable_count(method) : quantity);
    const char *name = json_string_value(json_array_get(names, place));
    return name ? name : "";
}

static lace_status add_scalings(lace_tmva_method *method, lace_tmva_scaling **scalings) {
    LACE_TAKE(&method->pool, *scalings, quantity_count(method));
    for (int64_t i = 0; i < quantity_count(method); i++)
        (*scalings)[i] = (lace_tmva_scaling){.factor = 1};
    method->transforms[method->transform_count++].scalings = *scalings;
    return LACE_OK;
}

/* Takes [low, high] to [-1, 1]. The factor is infinite for an empty range, as it is in ROOT. */
static lace_tmva_scaling normalising(double low, double high) {
    return (lace_tmva_scaling){.origin = low, .factor = 2 / (high - low), .offset = -1};
}

/* Gives the first quantity of this kind with the element's label or expression, or -1. A quantity
 * that is not negative is entered under both. */
static lace_status look_up(transform_reader *reader, const char *kind, const lace_xml *element,
                           int32_t quantity, int32_t *first) {
    static const char *const attributes[] = {"Label", "Expression"};
    *first = -1;
    lace_status status = LACE_OK;
    for (int i = 0; i < LACE_COUNT_OF(attributes) && status == LACE_OK; i++) {
        const char *value = lace_xml_attribute(element, attributes[i]);
        if (!value) continue;
        lace_buffer key = {0};
        lace_buffer_print(&key, "%s %s %s", kind, attributes[i], value);
        status = key.status;
        const json_t *found = status ? NULL : json_object_get(reader->first_with, key.data);
        if (found && (*first < 0 || json_integer_value(found) < *first))
            *first = (int32_t)json_integer_value(found);
        if (!found && quantity >= 0 && status == LACE_OK)
            status = lace_json_set(reader->first_with, key.data, json_integer(quantity));
        lace_buffer_free(&key);
    }
    return status;
}

static lace_status enter_quantities(transform_reader *reader, const lace_xml *list,
                                    const char *kind, int32_t quantity) {
    int32_t first;
    for (const lace_xml *at = lace_xml_child(list, kind); at; at = lace_xml_next(at, kind))
        LACE_TRY(look_up(reader, kind, at, quantity++, &first));
    return LACE_OK;
}

static lace_status resolve(transform_reader *reader, const lace_xml *entry, int32_t *quantity) {
    const char *kind;
    LACE_TRY(lace_xml_need_text(entry, "Type", &kind));
    *quantity = SPECTATOR;
    if (strcmp(kind, "Spectator") == 0) return LACE_OK;
    LACE_TRY(look_up(reader, kind, entry, -1, quantity));
    if (*quantity >= 0) return LACE_OK;
    const char *label;
    LACE_TRY(lace_xml_need_text(entry, "Label", &label));
    return LACE_FAIL(LACE_ERROR_DATA, "line %lld: the file has no %.60s called \"%.60s\"",
                     (long long)entry->line, kind, label);
}

static lace_status read_selection(transform_reader *reader, const lace_xml *transform) {
    const lace_xml *selection, *inputs;
    LACE_TRY(lace_xml_need_child(transform, "Selection", &selection));
    LACE_TRY(lace_xml_need_child(selection, "Input", &inputs));
    LACE_TAKE(&reader->method->pool, reader->selected, lace_xml_count(inputs, NULL));
    reader->selected_count = 0;
    const lace_xml *output = lace_xml_child(lace_xml_child(selection, "Output"), NULL);
    for (const lace_xml *input = inputs->first_child; input; input = input->next) {
        int32_t from, to;
        LACE_TRY(resolve(reader, input, &from));
        reader->selected[reader->selected_count++] = from;
        if (!output) continue;
        LACE_TRY(resolve(reader, output, &to));
        if (to != from)
            return LACE_FAIL(LACE_ERROR_UNSUPPORTED,
                             "line %lld: a transform that rearranges variables is not supported",
                             (long long)output->line);
        output = output->next;
    }
    return LACE_OK;
}

static void warn_of_arrays(const transform_reader *reader, const char *transform) {
    for (int64_t i = 1; i < reader->selected_count; i++) {
        const int32_t quantity = reader->selected[i];
        if (quantity == SPECTATOR || quantity != reader->selected[i - 1]) continue;
        lace_warn(reader->warnings,
                  "following a quirk of TMVA's Reader: %s of an array changes only its first "
                  "element (%.60s), with the figures of its last; the others stay raw",
                  transform, quantity_name(reader->method, quantity));
        return;
    }
}

static lace_status read_range(const transform_reader *reader, const lace_xml *range, bool offset,
                              lace_tmva_scaling *by_place) {
    int32_t index;
    double low, high;
    LACE_TRY(lace_xml_need_count(range, "Index", &index));
    LACE_TRY(lace_xml_need_real(range, "Min", &low));
    LACE_TRY(lace_xml_need_real(range, "Max", &high));
    if (index >= reader->selected_count)
        return LACE_FAIL(LACE_ERROR_DATA, "line %lld: range %d, but %lld quantities are selected",
                         (long long)range->line, index, (long long)reader->selected_count);
    low = (float)low, high = (float)high; /* as ROOT holds them */
    by_place[index] = offset ? normalising(low, high)
                             : (lace_tmva_scaling){.factor = 1 / fmax(fabs(low), fabs(high))};
    return LACE_OK;
}

static void warn_of_constants(const transform_reader *reader, const lace_tmva_scaling *scalings) {
    for (int32_t i = 0; i < variable_count(reader->method); i++) {
        if (isfinite(scalings[i].factor)) continue;
        lace_warn(reader->warnings,
                  "following a quirk of TMVA's Reader: Normalize divides the constant variable "
                  "%.60s (Min = Max) by zero, so answers are NaN, which a classifier gives as -999",
                  quantity_name(reader->method, i));
        return;
    }
}

static lace_status read_normalize(transform_reader *reader, const lace_xml *transform) {
    const char *mode = lace_xml_attribute(transform, "UseOffsetOrNot");
    const bool offset = !mode || strcmp(mode, "NoOffset") != 0;
    const lace_xml *block, *ranges;
    LACE_TRY(lace_xml_need_child(transform, "Class", &block));
    /* The last block is for all classes together. */
    LACE_TRY(lace_xml_need_child(lace_xml_last_child(transform, "Class"), "Ranges", &ranges));
    lace_tmva_scaling *by_place, *scalings;
    LACE_TAKE(&reader->method->pool, by_place, reader->selected_count);
    memset(by_place, 0, (size_t)reader->selected_count * sizeof *by_place);
    for (const lace_xml *range = ranges->first_child; range; range = range->next)
        LACE_TRY(read_range(reader, range, offset, by_place));
    LACE_TRY(add_scalings(reader->method, &scalings));
    for (int64_t i = 0; i < reader->selected_count; i++) {
        if (by_place[i].factor == 0)
            return LACE_FAIL(LACE_ERROR_DATA, "line %lld: no usable <Range> has Index %lld",
                             (long long)ranges->line, (long long)i);
        if (reader->selected[i] != SPECTATOR) scalings[reader->selected[i]] = by_place[i];
    }
    warn_of_constants(reader, scalings);
    return LACE_OK;
}

static lace_status read_decorrelation(transform_reader *reader, const lace_xml *transform) {
    lace_tmva_method *method = reader->method;
    const int64_t variables = variable_count(method), count = reader->selected_count;
    for (int64_t i = 0; i < count; i++)
        if (reader->selected[i] == SPECTATOR || reader->selected[i] >= variables)
            return LACE_FAIL(LACE_ERROR_UNSUPPORTED,
                             "Decorrelation of targets or spectators is not supported");
    if (variables > MAX_DECORRELATED)
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED,
                         "Decorrelation is supported for up to %d variables", MAX_DECORRELATED);
    const lace_xml *first;
    float *stored, *matrix;
    LACE_TRY(lace_xml_need_child(transform, "Matrix", &first));
    LACE_TRY(lace_tmva_read_matrix(lace_xml_last_child(transform, "Matrix"),
                                   (int64_t[]){count, count}, &method->pool, &stored));
    LACE_TAKE(&method->pool, matrix, variables * variables);
    for (int64_t i = 0; i < variables * variables; i++) matrix[i] = i % (variables + 1) == 0;
    for (int64_t row = 0; row < count; row++) {
        float *to = matrix + reader->selected[row];
        for (int64_t from = 0; from < variables; from++) to[from * variables] = 0;
        for (int64_t column = 0; column < count; column++)
            to[reader->selected[column] * variables] += stored[row * count + column];
    }
    method->transforms[method->transform_count++].matrix = matrix;
    return LACE_OK;
}

static lace_status read_transform(transform_reader *reader, const lace_xml *transform) {
    const char *name;
    LACE_TRY(lace_xml_need_text(transform, "Name", &name));
    if (strcmp(name, "Id") == 0) return LACE_OK;
    const bool normalize = strcmp(name, "Normalize") == 0;
    if (!normalize && strcmp(name, "Decorrelation") != 0)
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED,
                         "line %lld: the %.60s transform is not supported, only Normalize and "
                         "Decorrelation",
                         (long long)transform->line, name);
    if (reader->method->transform_count == LACE_TMVA_MAX_TRANSFORMS)
        return LACE_FAIL(LACE_ERROR_DATA, "more than %d transforms", LACE_TMVA_MAX_TRANSFORMS);
    LACE_TRY(read_selection(reader, transform));
    warn_of_arrays(reader, name);
    return normalize ? read_normalize(reader, transform) : read_decorrelation(reader, transform);
}

static lace_status read_all(transform_reader *reader, const lace_xml *root, const lace_xml *first) {
    if (!reader->first_with) return LACE_FAIL(LACE_ERROR_MEMORY, "out of memory for a transform");
    LACE_TRY(enter_quantities(reader, lace_xml_child(root, "Variables"), "Variable", 0));
    if (reader->method->task == LACE_TMVA_REGRESSION)
        LACE_TRY(enter_quantities(reader, lace_xml_child(root, "Targets"), "Target",
                                  variable_count(reader->method)));
    for (const lace_xml *at = first; at; at = at->next) LACE_TRY(read_transform(reader, at));
    return LACE_OK;
}

lace_status lace_tmva_read_transforms(const lace_xml *root, const lace_warnings *warnings,
                                      lace_tmva_method *method) {
    const lace_xml *first = lace_xml_child(lace_xml_child(root, "Transformations"), NULL);
    if (!first) return LACE_OK;
    transform_reader reader = {method, warnings, json_object()};
    const lace_status status = read_all(&reader, root, first);
    json_decref(reader.first_with);
    return status;
}

/* Finds each quantity's [low, high] in a table. */
static lace_status measure(const lace_source *table, lace_tmva_method *method, float (*ranges)[2]) {
    const int64_t variables = variable_count(method), count = quantity_count(method);
    for (int64_t i = 0; i < count; i++) ranges[i][0] = INFINITY, ranges[i][1] = -INFINITY;
    for (int64_t index = 0; index < table->count; index++) {
        lace_raw raw;
        LACE_TRY(table->get(table, index, &method->pool, &raw));
        for (int64_t i = 0; i < count; i++) {
            const float x = i < variables ? raw.event.values[i] : raw.event.targets[i - variables];
            ranges[i][0] = fminf(ranges[i][0], x);
            ranges[i][1] = fmaxf(ranges[i][1], x);
        }
    }
    return LACE_OK;
}

/* Whether a word of N(...) stands for the quantity: by name, by its array's, or as _V_ or _T_. */
static bool selects(lace_span word, const lace_tmva_method *method, int64_t quantity) {
    if (lace_span_is(word, quantity < variable_count(method) ? "_V_" : "_T_")) return true;
    const char *name = quantity_name(method, quantity);
    const size_t length = (size_t)(word.end - word.begin);
    return strncmp(name, word.begin, length) == 0 && (name[length] == 0 || name[length] == '[');
}

static lace_status book_normalize(lace_span words, const lace_source *table,
                                  const lace_warnings *warnings, lace_tmva_method *method) {
    float(*ranges)[2];
    lace_tmva_scaling *scalings;
    LACE_TAKE(&method->pool, ranges, quantity_count(method));
    LACE_TRY(measure(table, method, ranges));
    LACE_TRY(add_scalings(method, &scalings));
    long long constant = 0;
    for (lace_span word; lace_span_word(&words, ",", &word);) {
        bool known = lace_span_is(word, "_T_");
        for (int64_t i = 0; i < quantity_count(method); i++) {
            if (!selects(word, method, i)) continue;
            known = true;
            const bool varies = ranges[i][1] > ranges[i][0];
            constant += !varies;
            scalings[i] = varies ? normalising(ranges[i][0], ranges[i][1])
                                 : (lace_tmva_scaling){.origin = ranges[i][0], .factor = 1};
        }
        if (!known)
            return LACE_FAIL(LACE_ERROR_DATA, "the table has no variable \"%.*s\"",
                             LACE_SPAN_ARGS(word));
    }
    if (constant)
        lace_warn(warnings,
                  "VarTransform: %lld constant column(s) are moved to 0, where TMVA "
                  "would divide by zero",
                  constant);
    return LACE_OK;
}

lace_status lace_tmva_book_transform(lace_span option, const lace_source *training,
                                     const lace_warnings *warnings, lace_tmva_method *method) {
    lace_span rest = option, name;
    if (!lace_span_word(&rest, "(", &name) || lace_span_is(option, "None") ||
        lace_span_is(option, "I"))
        return LACE_OK;
    const char *close = memchr(option.begin, ')', (size_t)(option.end - option.begin));
    const bool plain = name.end == option.end;
    const bool listed = !plain && *name.end == '(' && close == option.end - 1;
    if (!(plain || listed) ||
        !(lace_span_is(name, "N") || lace_span_is(name, "Norm") || lace_span_is(name, "Normalize")))
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED, "%.*s cannot be booked, only N or N(variables)",
                         LACE_SPAN_ARGS(option));
    if (!training || training->kind != LACE_RAW_EVENT)
        return LACE_FAIL(LACE_ERROR_DATA, "N takes its ranges from a table of training events");
    const lace_span words = plain ? lace_span_of("_V_,_T_") : (lace_span){name.end + 1, close};
    return book_normalize(words, training, warnings, method);
}
