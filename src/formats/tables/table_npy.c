/* Events in NumPy arrays. The first axis counts the events; the arrays of an NPZ, and the fields
 * of a structured array, are columns by name. */
#include "base/file.h"
#include "formats/containers/npz.h"
#include "formats/tables/table.h"

#include <math.h>
#include <string.h>

typedef struct named_array {
    lace_span name;
    lace_npy_array array;
} named_array;

typedef struct array_table {
    lace_open_options options;
    named_array *arrays;
    int32_t array_count;
    bool named;
    int64_t rows, row;
    lace_column *columns;
    lace_span *header;
    int32_t column_count;
    lace_pool pool;
} array_table;

/* Of arrays named as x_train and x_test, one half is read, as x. */
static lace_status read_archive(lace_span contents, array_table *t) {
    static const char *const halves[] = {"_test", "_train"};
    lace_npz archive;
    LACE_TRY(lace_npz_parse(contents, &t->pool, &archive));
    LACE_TAKE(&t->pool, t->arrays, archive.count);
    bool has_half = false;
    for (int32_t i = 0; i < archive.count; i++) {
        lace_span name = archive.members[i].name;
        has_half |= lace_span_take_suffix(&name, halves[t->options.training]);
    }
    for (int32_t i = 0; i < archive.count; i++) {
        named_array *next = &t->arrays[t->array_count];
        next->name = archive.members[i].name;
        if (lace_span_take_suffix(&next->name, halves[!t->options.training]) && has_half) continue;
        lace_span_take_suffix(&next->name, halves[t->options.training]);
        const lace_status status = lace_npz_array(&archive.members[i], &t->pool, &next->array);
        if (status == LACE_ERROR_UNSUPPORTED)
            lace_warn(&t->options.warnings, "leaving out an array: %s", lace_last_error());
        else
            LACE_TRY(status);
        t->array_count += status == LACE_OK;
    }
    if (t->array_count == 0) return LACE_FAIL(LACE_ERROR_DATA, "there is no array of numbers");
    t->named = t->array_count > 1 || t->arrays[0].array.names;
    return LACE_OK;
}

static lace_status read_arrays(lace_span contents, array_table *t) {
    if (lace_npz_recognise(contents)) return read_archive(contents, t);
    LACE_TAKE(&t->pool, t->arrays, 1);
    t->array_count = 1;
    t->arrays->name = lace_span_of("array");
    LACE_TRY(lace_npy_parse(contents, &t->pool, &t->arrays->array));
    t->named = t->arrays->array.names;
    return LACE_OK;
}

/* Pictures are mostly stored with their channels last, and TMVA's have them first. */
static lace_status check_channels_first(const array_table *t, const named_array *at) {
    enum { IMAGE_RANK = 4 };
    const int64_t *shape = at->array.shape;
    const json_t *size = json_object_get(t->options.network, "size");
    const bool listed = json_is_array(size);
    const int64_t height = json_integer_value(listed ? json_array_get(size, 0) : size);
    const int64_t width = json_integer_value(listed ? json_array_get(size, 1) : size);
    if (at->array.rank != IMAGE_RANK || shape[1] != height || shape[2] != width || shape[3] == 1 ||
        (height == 1 && width == 1) || (shape[2] == height && shape[3] == width))
        return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA,
                     "%.*s has its %lld channels last; transpose it to [events, channels, height, "
                     "width]",
                     LACE_SPAN_ARGS(at->name), (long long)shape[3]);
}

/* The largest array says how many events there are. Single numbers beside it are left out. */
static lace_status gather_columns(array_table *t) {
    const named_array *largest = t->arrays;
    int64_t columns = 0;
    for (const named_array *at = t->arrays; at < t->arrays + t->array_count; at++) {
        columns += at->array.column_count;
        if (at->array.rows * at->array.column_count >
            largest->array.rows * largest->array.column_count)
            largest = at;
    }
    if (columns < 1 || columns > LACE_NPY_MAX_COLUMNS)
        return LACE_FAIL(LACE_ERROR_DATA, "an event has %lld values, not from 1 to %d",
                         (long long)columns, LACE_NPY_MAX_COLUMNS);
    t->rows = largest->array.rows;
    LACE_TRY(check_channels_first(t, largest));
    LACE_TAKE(&t->pool, t->columns, columns);
    LACE_TAKE(&t->pool, t->header, columns);
    for (const named_array *at = t->arrays; at < t->arrays + t->array_count; at++) {
        const lace_npy_array *array = &at->array;
        if (array->rank == 0 && at != largest) continue;
        if (array->rows != t->rows)
            return LACE_FAIL(LACE_ERROR_DATA, "%.*s has %lld rows, but %.*s has %lld",
                             LACE_SPAN_ARGS(at->name), (long long)array->rows,
                             LACE_SPAN_ARGS(largest->name), (long long)t->rows);
        for (int32_t i = 0; i < array->column_count; i++, t->column_count++) {
            t->columns[t->column_count] = array->columns[i];
            t->header[t->column_count] = array->names ? array->names[i] : at->name;
        }
    }
    return LACE_OK;
}

static const lace_npy_array *find_array(const array_table *t, const char *name) {
    for (int32_t i = 0; i < t->array_count; i++)
        if (lace_span_is(t->arrays[i].name, name)) return &t->arrays[i].array;
    return NULL;
}

/* Beside an array of several columns, y holds the labels, or the targets if it cannot. */
static void adopt_y(array_table *t) {
    const lace_npy_array *y = find_array(t, "y");
    if (!y || y->column_count == 0 || t->options.run.columns || t->options.run.label_column ||
        t->options.run.target_columns)
        return;
    bool beside_many = false;
    for (int32_t i = 0; i < t->array_count; i++)
        beside_many |= &t->arrays[i].array != y && t->arrays[i].array.column_count > 1;
    if (!beside_many) return;
    bool labels = y->column_count == 1 && !json_object_get(t->options.input, "targets");
    for (int64_t row = 0; labels && row < y->rows; row++)
        labels = lace_column_at(y->columns, row) == floor(lace_column_at(y->columns, row));
    *(labels ? &t->options.run.label_column : &t->options.run.target_columns) = "y";
}

/* A lone array of one axis is one event if the network takes that many variables. */
static lace_status turn_single_event(array_table *t) {
    const int64_t variables =
        (int64_t)json_array_size(json_object_get(t->options.input, "variables"));
    if (t->named || t->arrays->array.rank != 1 || variables < 2 || t->rows != variables)
        return LACE_OK;
    const lace_column column = t->columns[0];
    LACE_TAKE(&t->pool, t->columns, variables);
    for (int64_t i = 0; i < variables; i++)
        t->columns[i] = (lace_column){column.first + i * column.stride, 0, column.type};
    t->column_count = (int32_t)variables;
    t->rows = 1;
    return LACE_OK;
}

static lace_status read_number(void *context, int32_t column, double *value) {
    const array_table *t = context;
    *value = lace_column_at(&t->columns[column], t->row);
    return LACE_OK;
}

static lace_status read_events(const lace_buffer *contents, array_table *t, lace_source *source) {
    LACE_TRY(read_arrays(lace_buffer_span(contents), t));
    LACE_TRY(gather_columns(t));
    LACE_TRY(turn_single_event(t));
    adopt_y(t);
    LACE_TRY(lace_table_begin(
        source, &(lace_table_header){t->column_count, t->named ? t->header : NULL}, &t->options));
    const lace_table_row row = {read_number, NULL, t};
    for (; t->row < t->rows; t->row++)
        LACE_TRY_IN(lace_table_add(source, &row), "row %lld", (long long)t->row + 1);
    return LACE_OK;
}

static lace_status open_arrays(const char *path, const lace_open_options *options,
                               lace_source *source) {
    lace_buffer contents = {0};
    array_table t = {*options};
    lace_status status = lace_file_read(path, &contents);
    if (status == LACE_OK) {
        status = read_events(&contents, &t, source);
        if (status != LACE_OK) lace_error_prefix("%s", path);
    }
    lace_pool_free(&t.pool);
    lace_buffer_free(&contents);
    return status;
}

const lace_format lace_format_npy_table = {.name = "npy-table",
                                           .kind = LACE_RAW_EVENT,
                                           .suffixes = (const char *const[]){".npy", ".npz", NULL},
                                           .recognise = lace_numpy_recognise,
                                           .open = open_arrays,
                                           .finish = lace_table_finish,
                                           .takes = LACE_TABLE_TAKES};
