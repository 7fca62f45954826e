/* Which columns of a table are the variables, the targets, the label and the weight. */
#include "formats/tables/table.h"

#include <string.h>

/* Columns with these names are never taken for variables unless the network asks for them. */
static const char *const label_names[] = {"label", "labels", "class", "className", NULL};
static const char *const weight_names[] = {"weight", "weights", NULL};
static const char *const target_names[] = {"target", "targets", NULL};

enum { AMBIGUOUS = -2 };

typedef struct chooser {
    const lace_open_options *options;
    lace_table_columns *columns;
    lace_names loose;      /* see loosen */
    int32_t *loose_column; /* for each of those, or AMBIGUOUS */
    bool *taken;
    int32_t *targets;
    lace_buffer name, key; /* scratch */
    lace_pool pool;
} chooser;

static int32_t position(const lace_names *names, lace_span name) {
    return lace_names_find(names, name.begin, (size_t)(name.end - name.begin));
}

/* Spells a name so that "Vars[3]", "vars_3" and "vars.3" agree. */
static lace_span loosen(lace_span name, lace_buffer *key) {
    key->size = 0;
    lace_buffer_append(key, "_", 1);
    for (const char *at = name.begin; at < name.end; at++) {
        const char lower = (char)(*at >= 'A' && *at <= 'Z' ? *at - 'A' + 'a' : *at);
        if (*at != ']') lace_buffer_append(key, *at == '[' || *at == '.' ? "_" : &lower, 1);
    }
    return lace_buffer_span(key);
}

static lace_status add_name(chooser *c, lace_span name, int32_t column) {
    int32_t place;
    LACE_TRY(lace_class_add(&c->columns->names, name, &place));
    if (place != column)
        return LACE_FAIL(LACE_ERROR_DATA, "columns %d and %d are both called \"%.*s\"", place + 1,
                         column + 1, LACE_SPAN_ARGS(name));
    const int32_t known = c->loose.count;
    const lace_span key = loosen(lace_span_of(c->columns->names.items[column]), &c->key);
    LACE_TRY(c->key.status);
    LACE_TRY(lace_names_add(&c->loose, key.begin, (size_t)(key.end - key.begin), &place));
    c->loose_column[place] = place == known ? column : AMBIGUOUS;
    return LACE_OK;
}

/* A run of one name is an array. A column without a name, such as pandas' index, is no variable. */
static lace_status read_header(chooser *c, const lace_span *header) {
    const int32_t count = c->columns->count;
    LACE_TAKE(&c->pool, c->loose_column, count);
    for (int32_t column = 0, place = 0; column < count; column++) {
        const lace_span name = header[column];
        const bool continues = column + 1 < count && lace_span_equal(name, header[column + 1]);
        c->taken[column] = name.begin == name.end || lace_span_starts_with(name, "Unnamed: ");
        c->name.size = 0;
        if (c->taken[column])
            lace_buffer_print(&c->name, "(unnamed %d)", column + 1);
        else
            lace_buffer_append(&c->name, name.begin, (size_t)(name.end - name.begin));
        if (continues || place > 0) lace_buffer_print(&c->name, "[%d]", place);
        place = continues ? place + 1 : 0;
        LACE_TRY(c->name.status);
        LACE_TRY(add_name(c, lace_buffer_span(&c->name), column));
    }
    return LACE_OK;
}

static int32_t find(chooser *c, lace_span name) {
    const int32_t exact = position(&c->columns->names, name);
    if (exact >= 0 || !c->loose_column) return exact;
    const int32_t place = position(&c->loose, loosen(name, &c->key));
    return place < 0 || c->loose_column[place] < 0 ? LACE_NO_COLUMN : c->loose_column[place];
}

static int32_t find_element(chooser *c, lace_span array, int32_t element) {
    c->name.size = 0;
    lace_buffer_print(&c->name, "%.*s[%d]", (int)(array.end - array.begin), array.begin, element);
    return find(c, lace_buffer_span(&c->name));
}

/* A name that the network gives also answers to its alias, and "vars[3]" to "vars3". */
static int32_t find_wanted(chooser *c, const char *name) {
    int32_t column = find(c, lace_span_of(name));
    const char *alias =
        json_string_value(json_object_get(json_object_get(c->options->input, "aliases"), name));
    if (column < 0 && alias) column = find(c, lace_span_of(alias));
    if (column >= 0 || !strchr(name, '[')) return column;
    c->name.size = 0;
    for (; *name; name++)
        if (*name != '[' && *name != ']') lace_buffer_append(&c->name, name, 1);
    return c->name.size ? find(c, lace_buffer_span(&c->name)) : LACE_NO_COLUMN;
}

static lace_status take(chooser *c, lace_span name, const char *role, int32_t *column) {
    int64_t number;
    *column = find(c, name);
    if (*column < 0 && lace_span_integer(name, &number) && number >= 1 &&
        number <= c->columns->count)
        *column = (int32_t)number - 1;
    if (*column < 0)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "there is no column \"%.*s\" for the %s: the table has "
                         "%d columns%s",
                         LACE_SPAN_ARGS(name), role, c->columns->count,
                         c->columns->names.count ? "" : " and no header, so give a number");
    c->taken[*column] = true;
    return LACE_OK;
}

static void add_target(chooser *c, int32_t column) {
    if (c->columns->targets < c->columns->count) c->targets[c->columns->targets++] = column;
    c->taken[column] = true;
}

/* Adds the elements of an array to the targets, and says whether it has any. */
static bool take_target_array(chooser *c, lace_span name) {
    int32_t element = 0;
    for (int32_t column; (column = find_element(c, name, element)) >= 0; element++)
        add_target(c, column);
    return element > 0;
}

static lace_status take_named_columns(chooser *c) {
    const lace_open_options *options = c->options;
    if (options->run.label_column && options->run.target_columns)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "give a label column or target columns, not both");
    if (options->run.label_column)
        LACE_TRY(take(c, lace_span_of(options->run.label_column), "label", &c->columns->label));
    if (options->run.weight_column)
        LACE_TRY(take(c, lace_span_of(options->run.weight_column), "weight", &c->columns->weight));
    for (const char *at = options->run.target_columns; at && *at; at += *at == ',') {
        const lace_span name = lace_span_trim((lace_span){at, at + strcspn(at, ",")});
        at += strcspn(at, ",");
        if (find(c, name) < 0 && take_target_array(c, name)) continue;
        int32_t column;
        LACE_TRY(take(c, name, "targets", &column));
        add_target(c, column);
    }
    return LACE_OK;
}

/* Finds the names of a list of the network's. `*missing` is the first not found, or NULL. */
static int32_t match(chooser *c, const json_t *names, int32_t *columns, const char **missing) {
    int32_t found = 0;
    *missing = NULL;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        columns[i] = name ? find_wanted(c, name) : LACE_NO_COLUMN;
        if (columns[i] < 0 && !*missing) *missing = name ? name : "(not text)";
        if (columns[i] >= 0) c->taken[columns[i]] = true, found++;
    }
    return found;
}

/* Takes the free columns that have one of these names, and gives the first. */
static int32_t take_usual(chooser *c, const char *const *names) {
    int32_t first = LACE_NO_COLUMN;
    for (; *names; names++) {
        const int32_t column = find(c, lace_span_of(*names));
        if (column < 0 || c->taken[column]) continue;
        c->taken[column] = true;
        if (first < 0) first = column;
    }
    return first;
}

static lace_status take_usual_columns(chooser *c, const json_t *targets, bool classifier) {
    lace_table_columns *columns = c->columns;
    const bool asked = columns->label >= 0 || columns->targets > 0;
    const char *missing;
    if (!asked && (columns->targets = match(c, targets, c->targets, &missing)) > 0 && missing)
        return LACE_FAIL(LACE_ERROR_DATA, "there is no column for the target \"%s\"", missing);
    const int32_t weight = take_usual(c, weight_names), label = take_usual(c, label_names);
    const int32_t target = take_usual(c, target_names);
    if (columns->weight < 0) columns->weight = weight;
    if (asked || columns->targets > 0) return LACE_OK;
    if (!targets && (label >= 0 || classifier))
        columns->label = label >= 0 ? label : target;
    else if (target >= 0)
        add_target(c, target);
    else if (!take_target_array(c, lace_span_of(target_names[0])))
        take_target_array(c, lace_span_of(target_names[1]));
    return LACE_OK;
}

/* Makes the variables of all the columns that are nothing else. */
static lace_status take_the_rest(chooser *c, int32_t wanted, const char *missing) {
    lace_table_columns *columns = c->columns;
    for (int32_t column = 0; column < columns->count; column++)
        if (!c->taken[column]) columns->values[columns->variables++] = column;
    if (!wanted)
        return columns->variables
                   ? LACE_OK
                   : LACE_FAIL(LACE_ERROR_DATA, "no column is left for the variables");
    if (columns->variables != wanted && columns->names.count)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "no column is named as any of the network's %d variables, such as \"%s\", "
                         "and the table has %d to take in order",
                         wanted, missing, columns->variables);
    if (columns->variables != wanted)
        return LACE_FAIL(
            LACE_ERROR_DATA,
            "the network takes %d variables, but the table has %d columns for them%s", wanted,
            columns->variables,
            columns->variables > wanted
                ? "; without a header, give the label, weight or target columns by number"
                : "");
    if (columns->names.count)
        lace_warn(&c->options->warnings,
                  "no column is named as a variable of the network's, such as \"%s\": taking the "
                  "%d columns from \"%s\" on in order",
                  missing, wanted, columns->names.items[columns->values[0]]);
    return LACE_OK;
}

static lace_status fail_missing(chooser *c, const char *name) {
    if (find_element(c, lace_span_of(name), 1) >= 0)
        return LACE_FAIL(LACE_ERROR_DATA, "several columns are called \"%s\"", name);
    return LACE_FAIL(LACE_ERROR_DATA, "there is no column for the variable \"%s\"", name);
}

static lace_status choose(chooser *c, const lace_span *header) {
    lace_table_columns *columns = c->columns;
    const json_t *variables = json_object_get(c->options->input, "variables");
    const json_t *targets = json_object_get(c->options->input, "targets");
    const int32_t wanted = (int32_t)json_array_size(variables);
    const int64_t most_targets = LACE_MAX(columns->count, (int64_t)json_array_size(targets));
    LACE_NEW(columns->values, LACE_MAX(columns->count, wanted) + most_targets);
    LACE_TAKE(&c->pool, c->targets, most_targets);
    LACE_TAKE(&c->pool, c->taken, columns->count);
    memset(c->taken, 0, (size_t)columns->count * sizeof *c->taken);
    if (header) LACE_TRY(read_header(c, header));

    const char *missing;
    LACE_TRY(take_named_columns(c));
    columns->variables = match(c, variables, columns->values, &missing);
    if (columns->variables > 0 && missing) return fail_missing(c, missing);
    LACE_TRY(take_usual_columns(c, targets, variables != NULL));
    if (columns->variables == 0) LACE_TRY(take_the_rest(c, wanted, missing));
    memcpy(columns->values + columns->variables, c->targets,
           (size_t)columns->targets * sizeof *c->targets);
    return LACE_OK;
}

lace_status lace_table_choose_columns(const lace_span *header, int32_t count,
                                      const lace_open_options *options,
                                      lace_table_columns *columns) {
    *columns = (lace_table_columns){count, .label = LACE_NO_COLUMN, .weight = LACE_NO_COLUMN};
    chooser c = {options, columns};
    /* A buffer that has held something has an address, whatever befalls it later. */
    lace_buffer_print(&c.name, " ");
    lace_buffer_print(&c.key, " ");
    lace_status status = c.name.data && c.key.data ? choose(&c, header) : LACE_ERROR_MEMORY;
    if (c.name.status != LACE_OK || c.key.status != LACE_OK)
        status = LACE_FAIL(LACE_ERROR_MEMORY, "out of memory for the names of the columns");
    lace_names_free(&c.loose);
    lace_buffer_free(&c.name);
    lace_buffer_free(&c.key);
    lace_pool_free(&c.pool);
    return status;
}

void lace_table_columns_free(lace_table_columns *columns) {
    lace_names_free(&columns->names);
    lace_free(columns->values);
}
