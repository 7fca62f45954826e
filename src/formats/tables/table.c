/* A table in memory, as a source of events. */
#include "formats/tables/table.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

typedef struct table {
    lace_table_columns columns;
    bool training;
    float *values; /* [rows, variables + targets] */
    float *weights;
    int32_t *labels;
    int64_t value_capacity, weight_capacity, label_capacity;
} table;

static int64_t row_length(const table *t) { return t->columns.variables + t->columns.targets; }

static lace_status get_event(const lace_source *source, int64_t index, lace_pool *scratch,
                             lace_raw *raw) {
    (void)scratch;
    const table *t = source->own;
    const float *values = t->values + index * row_length(t);
    *raw = (lace_raw){.kind = LACE_RAW_EVENT,
                      .label = t->labels ? t->labels[index] : -1,
                      .weight = t->weights ? t->weights[index] : 1,
                      .event = {t->columns.variables, t->columns.targets, values,
                                t->columns.targets ? values + t->columns.variables : NULL}};
    return LACE_OK;
}

static void close_table(lace_source *source) {
    table *t = source->own;
    lace_table_columns_free(&t->columns);
    lace_free(t->values);
    lace_free(t->weights);
    lace_free(t->labels);
    lace_free(t);
}

lace_status lace_table_begin(lace_source *source, const lace_span *header, int32_t count,
                             const lace_open_options *options) {
    table *t;
    LACE_NEW(t, 1);
    t->training = options->training;
    source->own = t;
    source->get = get_event;
    source->close = close_table;
    LACE_TRY(lace_table_choose_columns(header, count, options, &t->columns));
    source->weighted = t->columns.weight >= 0;
    if (t->columns.label >= 0) source->labelling = LACE_LABEL_PER_SAMPLE;
    if (t->columns.targets > 0) source->labelling = LACE_TARGETS_PER_SAMPLE;
    return LACE_OK;
}

static lace_status in_column(const table *t, int32_t column, lace_status status) {
    if (status == LACE_OK) return status;
    if (t->columns.names.count)
        lace_error_prefix("column %d (%.60s)", column + 1, t->columns.names.items[column]);
    else
        lace_error_prefix("column %d", column + 1);
    return status;
}

static lace_status read_float(const lace_table_row *row, int32_t column, bool may_be_nan,
                              float *value) {
    double number;
    LACE_TRY(row->number(row->context, column, &number));
    *value = (float)number;
    if (isfinite(*value) || (may_be_nan && isnan(number))) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA, "the value is %s",
                     isnan(number) ? "NaN" : "infinite, or too large for float32");
}

static lace_status read_label(lace_source *source, const lace_table_row *row, int32_t column,
                              int32_t *label) {
    static const double largest = 1e15; /* whole numbers up to here are exact */
    lace_span name;
    char digits[24];
    *label = -1;
    if (!row->word || !row->word(row->context, column, &name)) {
        double number;
        LACE_TRY(row->number(row->context, column, &number));
        if (isnan(number)) return LACE_OK;
        if (number != floor(number) || fabs(number) > largest)
            return LACE_FAIL(LACE_ERROR_DATA, "a label is a name or a whole number; for "
                                              "regression, give this column as a target");
        snprintf(digits, sizeof digits, "%lld", (long long)number);
        name = lace_span_of(digits);
    }
    return name.begin == name.end ? LACE_OK : lace_class_add(&source->classes, name, label);
}

lace_status lace_table_add(lace_source *source, const lace_table_row *row) {
    table *t = source->own;
    const lace_table_columns *columns = &t->columns;
    const int64_t index = source->count++;
    LACE_RESERVE(t->values, t->value_capacity, source->count * row_length(t));
    float *values = t->values + index * row_length(t);
    for (int32_t i = 0; i < row_length(t); i++) {
        const int32_t column = columns->values[i];
        const bool may_be_nan = !t->training && i < columns->variables;
        LACE_TRY(in_column(t, column, read_float(row, column, may_be_nan, &values[i])));
    }
    if (columns->weight >= 0) {
        LACE_RESERVE(t->weights, t->weight_capacity, source->count);
        LACE_TRY(in_column(t, columns->weight,
                           read_float(row, columns->weight, false, &t->weights[index])));
    }
    if (columns->label < 0) return LACE_OK;
    LACE_RESERVE(t->labels, t->label_capacity, source->count);
    return in_column(t, columns->label, read_label(source, row, columns->label, &t->labels[index]));
}

/* Gives class i the name `names[i]`, or leaves its events unlabelled where that is NULL. The
 * classes keep their order, but start from `first`. */
static lace_status rename_classes(lace_source *source, const char *const *names, int32_t first) {
    table *t = source->own;
    const int32_t count = source->classes.count;
    lace_names renamed = {0};
    lace_status status = LACE_OK;
    for (int32_t i = 0; i < count && status == LACE_OK; i++) {
        const char *name = names[(first + i) % count];
        if (name) status = lace_names_add(&renamed, name, strlen(name), NULL);
    }
    for (int64_t row = 0; row < source->count && status == LACE_OK; row++) {
        const char *name = t->labels[row] < 0 ? NULL : names[t->labels[row]];
        t->labels[row] = name ? lace_names_find(&renamed, name, strlen(name)) : -1;
    }
    lace_names_free(&source->classes);
    source->classes = renamed;
    return status;
}

/* A binary network's output stands for its second class, so a signal goes there. The label -1
 * means none, except where the labels are -1 and 1. */
static lace_status arrange_classes(lace_source *source) {
    const lace_names *classes = &source->classes;
    const int32_t minus_one = lace_names_find(classes, "-1", 2);
    const bool two = classes->count == 2;
    const bool signal_first = two &&
                              lace_span_starts_with(lace_span_of(classes->items[0]), "sig") &&
                              !lace_span_starts_with(lace_span_of(classes->items[1]), "sig");
    if (minus_one < 0 && !signal_first) return LACE_OK;
    const char **names;
    LACE_NEW(names, classes->count);
    for (int32_t i = 0; i < classes->count; i++) names[i] = classes->items[i];
    if (minus_one >= 0)
        names[minus_one] = two && lace_names_find(classes, "1", 1) >= 0 ? "0" : NULL;
    const lace_status status = rename_classes(source, names, signal_first);
    lace_free(names);
    return status;
}

lace_status lace_table_end(lace_source *source) {
    table *t = source->own;
    if (source->count == 0) return LACE_FAIL(LACE_ERROR_DATA, "the table holds no events");
    if (!t->labels) return LACE_OK;
    LACE_TRY(lace_source_sort_classes(source, t->labels, source->count));
    return arrange_classes(source);
}

/* Without a header, columns are called `stem` and a number from 0. */
static lace_status name_list(const lace_table_columns *columns, int32_t first, int32_t count,
                             const char *key, const char *stem, json_t *input) {
    if (count == 0 || json_object_get(input, key)) return LACE_OK;
    LACE_TRY(lace_json_set(input, key, json_array()));
    for (int32_t i = 0; i < count; i++)
        LACE_TRY(lace_json_append(
            json_object_get(input, key),
            columns->names.count ? json_string(columns->names.items[columns->values[first + i]])
                                 : json_sprintf("%s%d", stem, i)));
    return LACE_OK;
}

lace_status lace_table_name_columns(const lace_source *source, json_t *input) {
    if (source->get != get_event) return LACE_OK;
    const lace_table_columns *columns = &((const table *)source->own)->columns;
    LACE_TRY(name_list(columns, 0, columns->variables, "variables", "x", input));
    return name_list(columns, columns->variables, columns->targets, "targets", "target", input);
}
