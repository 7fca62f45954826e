#include "formats/tables/table_columns.h"

#include "formats/containers/csv_records.h"
#include "formats/tables/column_names.h"

#include <string.h>

/* Columns with these names are never taken for variables unless the network asks for them. */
static const char *const label_names[] = {"label", "labels", "class", "className", "classID", NULL};
static const char *const weight_names[] = {"weight", "weights", NULL};
static const char *const target_names[] = {"target", "targets", NULL};

typedef struct chooser {
    const lace_open_options *options;
    lace_table_columns *columns;
    lace_column_index index;
    bool *taken;
    int32_t *targets;
    lace_buffer name; /* scratch */
    lace_pool pool;
} chooser;

static bool is_among(lace_span name, const char *const *names) {
    while (*names && !lace_span_is(name, *names)) names++;
    return *names != NULL;
}

bool lace_table_names_role(lace_span name, const lace_open_options *options) {
    const lace_run_options *run = &options->run;
    const char *const flags[] = {run->label_column, run->weight_column, run->target_columns};
    name = lace_csv_name(name);
    for (int i = 0; i < LACE_COUNT_OF(flags); i++)
        if (flags[i] && lace_span_is(name, flags[i])) return true;
    return is_among(name, label_names) || is_among(name, weight_names) ||
           is_among(name, target_names);
}

bool lace_table_lists(const json_t *names, const char *name) {
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *listed = json_string_value(json_array_get(names, i));
        if (listed && strcmp(listed, name) == 0) return true;
    }
    return false;
}

bool lace_table_unit_is_none(lace_span unit) {
    return is_among(unit, (const char *const[]){"", "-", "1", "[-]", "[1]", "[]", "(-)", NULL});
}

static void append_unit(lace_span unit, lace_buffer *name) {
    if (lace_table_unit_is_none(unit)) return;
    const bool bracketed = strchr("[(", *unit.begin) && strchr("])", unit.end[-1]);
    lace_buffer_print(name, bracketed ? " %.*s" : " [%.*s]", (int)(unit.end - unit.begin),
                      unit.begin);
}

/* A run of one name is an array. A column without a name, such as pandas' index, is no variable. */
static lace_status read_header(chooser *c, const lace_table_header *header) {
    for (int32_t column = 0, place = 0; column < header->count; column++) {
        const lace_span name = header->names[column];
        const bool continues =
            column + 1 < header->count && lace_span_equal(name, header->names[column + 1]);
        c->taken[column] = name.begin == name.end || lace_span_starts_with(name, "Unnamed: ");
        c->name.size = 0;
        if (c->taken[column])
            lace_buffer_print(&c->name, "(unnamed %d)", column + 1);
        else
            lace_buffer_append(&c->name, name.begin, (size_t)(name.end - name.begin));
        if (continues || place > 0) lace_buffer_print(&c->name, "[%d]", place);
        if (column < header->unit_count) append_unit(header->units[column], &c->name);
        place = continues ? place + 1 : 0;
        LACE_TRY(c->name.status);
        LACE_TRY(lace_column_index_add(&c->index, lace_buffer_span(&c->name)));
    }
    return LACE_OK;
}

static int32_t count_names(const char *list) {
    int32_t count = 1;
    for (const char *at = list; *at; at++) count += *at == ',';
    return count;
}

static lace_status read_given_names(chooser *c, const char *list) {
    lace_table_header header = {count_names(list)};
    if (header.count != c->columns->count)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "--columns names %d column(s), but the table has %d",
                         header.count, c->columns->count);
    LACE_TAKE(&c->pool, header.names, header.count);
    for (int32_t i = 0; i < header.count; i++, list += strcspn(list, ",") + 1)
        header.names[i] = lace_span_trim((lace_span){list, list + strcspn(list, ",")});
    return read_header(c, &header);
}

/* The names that the model was trained with serve a table that has none and fits them. */
static lace_status read_names(chooser *c, const lace_table_header *header) {
    if (c->options->run.columns) return read_given_names(c, c->options->run.columns);
    if (header->names) return read_header(c, header);
    const char *kept = json_string_value(json_object_get(c->options->input, "columns"));
    return kept && count_names(kept) == header->count ? read_given_names(c, kept) : LACE_OK;
}

static int32_t find(chooser *c, lace_span name) { return lace_column_find(&c->index, name); }

static const char *name_of(const chooser *c, int32_t column) {
    return c->columns->names.items[column];
}

static int32_t find_element(chooser *c, lace_span array, int32_t element) {
    c->name.size = 0;
    lace_buffer_print(&c->name, "%.*s[%d]", (int)(array.end - array.begin), array.begin, element);
    return find(c, lace_buffer_span(&c->name));
}

/* The ways in which a name of the network's finds its column, from the surest down. */
typedef enum likeness { EXACT, LOOSE, BY_ALIAS, WITHOUT_BRACKETS, LIKENESSES } likeness;

static int32_t find_wanted(chooser *c, const char *name, likeness how) {
    if (how == EXACT) return lace_names_find(&c->columns->names, name, strlen(name));
    if (how == LOOSE) return find(c, lace_span_of(name));
    if (how == BY_ALIAS) {
        const json_t *alias = json_object_get(json_object_get(c->options->input, "aliases"), name);
        return json_is_string(alias) ? find(c, lace_span_of(json_string_value(alias)))
                                     : LACE_NO_COLUMN;
    }
    c->name.size = 0;
    for (const char *at = strchr(name, '[') ? name : ""; *at; at++)
        if (*at != '[' && *at != ']') lace_buffer_append(&c->name, at, 1);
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

/* Finds the names of a list of the network's. A column that one of them has found is not given to
 * another by a looser likeness. `*missing` is the first not found, or NULL. */
static int32_t match(chooser *c, const json_t *names, int32_t *columns, const char **missing) {
    const int32_t count = (int32_t)json_array_size(names);
    int32_t found = 0;
    for (int32_t i = 0; i < count; i++) columns[i] = LACE_NO_COLUMN;
    for (likeness how = EXACT; how < LIKENESSES; how++) {
        *missing = NULL;
        for (int32_t i = 0; i < count; i++) {
            const char *name = json_string_value(json_array_get(names, (size_t)i));
            const int32_t column =
                name && columns[i] < 0 ? find_wanted(c, name, how) : LACE_NO_COLUMN;
            if (column >= 0 && (how == EXACT || !c->taken[column])) {
                columns[i] = column;
                c->taken[column] = true;
                found++;
            }
            if (columns[i] < 0 && !*missing) *missing = name ? name : "(not text)";
        }
    }
    return found;
}

/* The column that the model was trained with as its "label" or "weight", if the table has it. A
 * number holds only where there are columns to spare and no flag has laid them out anew. */
static int32_t take_remembered(chooser *c, const json_t *variables, const char *role) {
    const lace_run_options *run = &c->options->run;
    const json_t *aliases = json_object_get(c->options->input, "aliases");
    const char *name = json_string_value(json_object_get(aliases, role));
    if (!name || lace_table_lists(variables, role)) return LACE_NO_COLUMN;
    int32_t column = find(c, lace_span_of(name));
    int64_t number;
    if (!c->columns->names.count && !run->label_column && !run->weight_column &&
        (size_t)c->columns->count > json_array_size(variables) &&
        lace_span_integer(lace_span_of(name), &number) && number >= 1 &&
        number <= c->columns->count)
        column = (int32_t)number - 1;
    if (column < 0 || c->taken[column]) return LACE_NO_COLUMN;
    c->taken[column] = true;
    return column;
}

static void tell_of(const chooser *c, int32_t column, const char *fate) {
    lace_warn(&c->options->warnings,
              "the column \"%s\" %s; to learn from it, rename it with --columns or list it in "
              "the network's \"variables\"",
              name_of(c, column), fate);
}

/* Takes the free columns that have one of these names, and gives the first. */
static int32_t take_usual(chooser *c, const char *const *names) {
    int32_t first = LACE_NO_COLUMN;
    for (const char *const *name = names; *name; name++) {
        const int32_t column = find(c, lace_span_of(*name));
        if (column < 0 || c->taken[column]) continue;
        /* A weight in kilograms is a measurement. */
        const lace_span unit = lace_csv_unit(lace_span_of(name_of(c, column)));
        if (names == weight_names && !lace_table_unit_is_none(unit)) continue;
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

/* TMVA's TrainTree and TestTree end with the weight and then each method's answers. */
static void take_tmva_answers(chooser *c) {
    enum { CLASS_COLUMNS = 2 };
    const int32_t id = find(c, lace_span_of("classID")), weight = find(c, lace_span_of("weight"));
    if (id < 0 || find(c, lace_span_of("className")) != id + 1 || weight <= id + CLASS_COLUMNS)
        return;
    for (int32_t column = weight + 1; column < c->columns->count; column++) c->taken[column] = true;
}

/* Of the columns that their names have taken. An array of targets is taken in order. */
static void tell_of_usual_columns(const chooser *c, const bool *taken_before) {
    for (int32_t column = 0, target = 0; column < c->columns->count; column++) {
        if (taken_before[column] || !c->taken[column] || column == c->columns->label) continue;
        if (column == c->columns->weight)
            tell_of(c, column, "is taken as event weights");
        else if (target < c->columns->targets && c->targets[target] == column)
            target++;
        else
            tell_of(c, column, "is no variable, since it may give the answer away");
    }
}

/* The number that a name ends in, as "x3", "3" and "vars[3]" do; or an empty span. */
static lace_span last_digits(const char *name) {
    lace_span digits = lace_span_of(name);
    lace_span_take_suffix(&digits, "]");
    digits.begin = digits.end;
    while (digits.begin > name && digits.begin[-1] >= '0' && digits.begin[-1] <= '9')
        digits.begin--;
    return digits;
}

/* Whether the name is `like` with this number in place of its own. */
static bool is_numbered(const char *name, const char *like, int64_t number) {
    const lace_span digits = last_digits(name);
    int64_t found;
    return lace_span_integer(digits, &found) && found == number &&
           lace_span_equal((lace_span){name, digits.begin},
                           (lace_span){like, last_digits(like).begin});
}

/* Columns of other names may be taken in order if the table's names only count them, or the
 * network's are those given to a table without a header. */
static bool goes_by_order(const chooser *c, const json_t *variables) {
    bool from_zero = true, from_one = true, made_up = true;
    for (int32_t i = 0; i < c->columns->variables; i++) {
        const char *own = name_of(c, c->columns->values[i]);
        const char *wanted = json_string_value(json_array_get(variables, (size_t)i));
        from_zero &= is_numbered(own, name_of(c, c->columns->values[0]), i);
        from_one &= is_numbered(own, name_of(c, c->columns->values[0]), i + 1);
        made_up &= wanted && is_numbered(wanted, "x", i);
    }
    return from_zero || from_one || made_up;
}

/* Makes the variables of all the columns that are nothing else. */
static lace_status take_the_rest(chooser *c, const json_t *variables, const char *missing) {
    lace_table_columns *columns = c->columns;
    const int32_t wanted = (int32_t)json_array_size(variables);
    for (int32_t column = 0; column < columns->count; column++) {
        if (!c->taken[column]) columns->values[columns->variables++] = column;
        c->taken[column] = true;
    }
    if (!wanted)
        return columns->variables
                   ? LACE_OK
                   : LACE_FAIL(LACE_ERROR_DATA, "no column is left for the variables");
    if (columns->names.count && (columns->variables != wanted || !goes_by_order(c, variables)))
        return LACE_FAIL(LACE_ERROR_DATA,
                         "no column is named as any of the network's %d variables, such as \"%s\", "
                         "and the table has %d for them; --columns renames them",
                         wanted, missing, columns->variables);
    if (columns->variables == wanted) return LACE_OK;
    return LACE_FAIL(
        LACE_ERROR_DATA, "the network takes %d variables, but the table has %d columns for them%s",
        wanted, columns->variables,
        columns->variables > wanted
            ? "; without a header, name them with --columns, or give the label, weight or target "
              "columns by number"
            : "");
}

static lace_status fail_missing(chooser *c, const char *name) {
    if (find_element(c, lace_span_of(name), 1) >= 0)
        return LACE_FAIL(LACE_ERROR_DATA, "several columns are called \"%s\"", name);
    const int32_t other = find(c, lace_csv_name(lace_span_of(name)));
    if (other >= 0 && !c->taken[other])
        return LACE_FAIL(LACE_ERROR_DATA,
                         "the column \"%s\" is not in the unit of the variable \"%s\"",
                         name_of(c, other), name);
    return LACE_FAIL(LACE_ERROR_DATA, "there is no column for the variable \"%s\"", name);
}

static lace_status take_by_their_names(chooser *c, const json_t *targets, const json_t *variables) {
    const size_t bytes = (size_t)c->columns->count * sizeof *c->taken;
    bool *before;
    LACE_TAKE(&c->pool, before, c->columns->count);
    memcpy(before, c->taken, bytes);
    LACE_TRY(take_usual_columns(c, targets, variables != NULL));
    take_tmva_answers(c);
    if (c->options->training && !variables && !targets) tell_of_usual_columns(c, before);
    return LACE_OK;
}

static lace_status choose(chooser *c, const lace_table_header *header) {
    lace_table_columns *columns = c->columns;
    const json_t *variables = json_object_get(c->options->input, "variables");
    const json_t *targets = json_object_get(c->options->input, "targets");
    const int32_t wanted = (int32_t)json_array_size(variables);
    const int64_t most_targets = LACE_MAX(columns->count, (int64_t)json_array_size(targets));
    LACE_NEW(columns->values, LACE_MAX(columns->count, wanted) + most_targets);
    LACE_TAKE(&c->pool, c->targets, most_targets);
    LACE_TAKE(&c->pool, c->taken, columns->count);
    memset(c->taken, 0, (size_t)columns->count * sizeof *c->taken);
    LACE_TRY(read_names(c, header));

    const char *missing;
    LACE_TRY(take_named_columns(c));
    columns->variables = match(c, variables, columns->values, &missing);
    if (columns->variables > 0 && missing) return fail_missing(c, missing);
    for (int32_t i = 0; i < columns->variables; i++)
        if (columns->values[i] == columns->label)
            return LACE_FAIL(LACE_ERROR_DATA, "the column \"%s\" is both the label and a variable",
                             name_of(c, columns->label));
    if (columns->label < 0 && columns->targets == 0)
        columns->label = take_remembered(c, variables, "label");
    if (columns->weight < 0) columns->weight = take_remembered(c, variables, "weight");
    LACE_TRY(take_by_their_names(c, targets, variables));
    if (columns->variables == 0) LACE_TRY(take_the_rest(c, variables, missing));
    for (int32_t column = columns->count - 1; column >= 0; column--)
        if (!c->taken[column]) columns->spare = column;
    memcpy(columns->values + columns->variables, c->targets,
           (size_t)columns->targets * sizeof *c->targets);
    return LACE_OK;
}

lace_status lace_table_choose_columns(const lace_table_header *header,
                                      const lace_open_options *options,
                                      lace_table_columns *columns) {
    *columns = (lace_table_columns){header->count, .label = LACE_NO_COLUMN,
                                    .weight = LACE_NO_COLUMN, .spare = LACE_NO_COLUMN};
    chooser c = {options, columns, {&columns->names}};
    lace_status status = choose(&c, header);
    if (c.name.status != LACE_OK || c.index.key.status != LACE_OK)
        status = LACE_FAIL(LACE_ERROR_MEMORY, "out of memory for the names of the columns");
    lace_column_index_free(&c.index);
    lace_buffer_free(&c.name);
    lace_pool_free(&c.pool);
    return status;
}

void lace_table_columns_free(lace_table_columns *columns) {
    lace_names_free(&columns->names);
    lace_free(columns->values);
    *columns = (lace_table_columns){0};
}
