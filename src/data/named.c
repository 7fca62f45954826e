/* A piece is four-byte words: its values column by column, then a weight for each row of labels, or
 * the coordinates of each of its own sites. */
#include "data/named.h"

#include "backend/view.h"
#include "data/encoders/label_map.h"

#include <stdio.h>

enum { WORD = sizeof(float) };

static bool find_column(const lace_shape *shape, lace_span name, lace_raw_array *array) {
    const char *key = NULL;
    json_t *value = NULL;
    int32_t place = 0;
    uint64_t left = shape->extra_mask;
    json_object_foreach((json_t *)shape->extra_names, key, value) {
        if ((left & 1) && lace_span_equal(name, lace_span_of(key))) {
            *array = (lace_raw_array){{key, (void *)(shape->extras + place), LACE_ARRAY_FLOAT64,
                                       shape->points, 1,
                                       lace_shape_extra_count(shape) * (int64_t)sizeof(double)}};
            return true;
        }
        place += (int32_t)(left & 1);
        left >>= 1;
    }
    return false;
}

bool lace_named_find(const lace_raw *raw, lace_span name, lace_row_kind rows,
                     lace_raw_array *array) {
    if (lace_raw_kinds_agree(raw->kind, LACE_RAW_CLOUD))
        return rows != LACE_ROWS_SITES && find_column(&raw->shape, name, array);
    for (int32_t i = 0; raw->kind == LACE_RAW_SITES && i < raw->sites.array_count; i++) {
        *array = raw->sites.arrays[i];
        if (array->rows == rows && lace_span_equal(name, lace_span_of(array->values.name)))
            return true;
    }
    return false;
}

/* Takes the next array off a list with commas, unless the whole list is the name of one. */
static bool next_part(const lace_raw *raw, lace_span *rest, lace_row_kind rows, lace_span *name,
                      lace_raw_array *array) {
    *name = *rest;
    if (lace_named_find(raw, *name, rows, array)) return rest->begin = rest->end, true;
    const char *comma = memchr(rest->begin, ',', (size_t)(rest->end - rest->begin));
    *name = lace_span_trim((lace_span){rest->begin, comma ? comma : rest->end});
    rest->begin = comma ? comma + 1 : rest->end;
    return rows != LACE_ROWS_SITES && lace_named_find(raw, *name, rows, array);
}

int32_t lace_named_columns(const lace_raw *raw, const char *name, lace_row_kind rows, bool *whole) {
    int32_t columns = 0;
    lace_raw_array array;
    *whole = true;
    for (lace_span rest = lace_span_of(name), part; rest.begin < rest.end;) {
        if (!next_part(raw, &rest, rows, &part, &array)) return 0;
        columns += array.values.columns;
        *whole &= array.values.type == LACE_ARRAY_INT32;
    }
    return columns;
}

static lace_status fail_missing(const lace_named_spec *spec, const lace_raw *raw) {
    static const char *const each[] = {"point", "sample", "site of its own \".coords\""};
    const char *use =
        spec->use == LACE_NAMED_INPUT ? "an `input` layer reads" : "a loss takes as its \"labels\"";
    lace_span rest = lace_span_of(spec->name), part = rest;
    while (rest.begin < rest.end && next_part(raw, &rest, spec->rows, &part, &(lace_raw_array){0}))
        continue;
    if (raw->kind == LACE_RAW_SITES)
        return LACE_FAIL(LACE_ERROR_DATA, "has no array \"%.*s\" with a row for each %s, which %s",
                         LACE_SPAN_ARGS(part), each[spec->rows], use);
    const bool has_columns =
        lace_raw_kinds_agree(raw->kind, LACE_RAW_CLOUD) && spec->rows != LACE_ROWS_SITES;
    return LACE_FAIL(LACE_ERROR_DATA, "has no %s \"%.*s\", which %s%s",
                     has_columns ? "column" : "array", LACE_SPAN_ARGS(part), use,
                     spec->use != LACE_NAMED_INPUT ? "; the data's own labels are called \"labels\""
                     : has_columns                 ? ""
                                                   : "; a sparse batch file can hold one");
}

lace_status lace_named_check(const lace_named_spec *spec, const lace_raw *raw) {
    const int32_t columns = lace_named_columns(raw, spec->name, spec->rows, &(bool){0});
    if (columns == 0) return fail_missing(spec, raw);
    if (columns == spec->columns) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA, "\"%s\" has %d column%s, but the network needs %d",
                     spec->name, columns, columns == 1 ? "" : "s", spec->columns);
}

typedef struct taking {
    const lace_named_spec *spec;
    const lace_raw *raw;
    const int64_t *picks; /* the array's row for each that is taken; NULL for the same */
    int64_t rows;
    lace_buffer *store;
} taking;

/* A sample of a cloud has the value that its points share. Empty cells have no say. */
static lace_status value_at(const taking *work, const lace_view *view, int64_t row, int32_t column,
                            double *value) {
    if (work->spec->rows != LACE_ROWS_SAMPLES) {
        *value = lace_view_at(view, work->picks ? work->picks[row] : row, column);
        return LACE_OK;
    }
    *value = NAN;
    for (int64_t point = 0; point < view->rows; point++) {
        const double next = lace_view_at(view, point, column);
        if (isnan(*value)) *value = next;
        if (next != *value && !isnan(next))
            return LACE_FAIL(LACE_ERROR_DATA,
                             "it is one value for each sample, but this one has %.9g and %.9g",
                             *value, next);
    }
    return LACE_OK;
}

static lace_status class_of(const lace_named_spec *spec, double value, int32_t *label) {
    *label = -1;
    if (isnan(value)) return LACE_OK;
    if (value != floor(value) || fabs(value) >= INT32_MAX)
        return LACE_FAIL(LACE_ERROR_DATA, "%.9g is no class, which is a whole number", value);
    const int32_t id = (int32_t)value;
    for (int32_t c = 0; spec->ids && c < spec->class_count; c++)
        if (spec->ids[c] == id) return *label = c, LACE_OK;
    if (id < 0) return LACE_OK;
    *label = spec->ids || id >= spec->class_count ? lace_lacking(id) : id;
    if (*label >= 0 || spec->only_scored) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA, "%d is none of the output's %d classes%s", id,
                     spec->class_count, spec->ids ? "" : ", which are counted from 0");
}

static lace_status put_value(const taking *work, double value, bool is_weight) {
    const lace_named_use use = is_weight ? LACE_NAMED_INPUT : work->spec->use;
    if (use == LACE_NAMED_CLASSES) {
        int32_t label = 0;
        LACE_TRY(class_of(work->spec, value, &label));
        lace_buffer_append(work->store, &label, WORD);
        return LACE_OK;
    }
    const float narrow = (float)value;
    if (isinf(narrow) || (isnan(narrow) && use == LACE_NAMED_INPUT))
        return LACE_FAIL(LACE_ERROR_DATA, "%g is not finite", (double)narrow);
    lace_buffer_append(work->store, &narrow, WORD);
    return LACE_OK;
}

static int64_t file_row(const taking *work, int64_t row) {
    const bool cloud = work->raw->kind != LACE_RAW_SITES;
    const int64_t *rows = cloud ? work->raw->shape.file_rows : work->raw->sites.file_rows;
    if (work->picks) row = work->picks[row];
    return rows && work->spec->rows == LACE_ROWS_POINTS ? rows[row] : row;
}

static lace_status put_columns(const taking *work, const lace_view *view, bool is_weight) {
    for (int32_t column = 0; column < view->columns; column++)
        for (int64_t row = 0; row < work->rows; row++) {
            double value = 0;
            lace_status status = value_at(work, view, row, column, &value);
            if (status == LACE_OK) status = put_value(work, value, is_weight);
            if (status != LACE_OK && work->spec->rows != LACE_ROWS_SAMPLES)
                lace_error_prefix("row %lld", (long long)file_row(work, row));
            LACE_TRY_IN(status, "\"%s\"", view->name);
        }
    return work->store->status;
}

static lace_status put_weights(const taking *work, lace_named_piece *piece) {
    char name[LACE_MESSAGE_BYTES];
    snprintf(name, sizeof name, "%s.weights", work->spec->name);
    lace_raw_array array;
    piece->weighted = lace_named_find(work->raw, lace_span_of(name), work->spec->rows, &array);
    if (piece->weighted && array.values.columns != 1)
        return LACE_FAIL(LACE_ERROR_DATA, "\"%s\" must have one column", name);
    if (piece->weighted) return put_columns(work, &array.values, true);
    for (int64_t row = 0; row < work->rows; row++)
        lace_buffer_append(work->store, &(float){1}, WORD);
    return work->store->status;
}

/* A row whose target is missing counts for nothing. */
static void weigh_gaps(const taking *work, lace_named_piece *piece) {
    float *values = (float *)(work->store->data + piece->first);
    float *weights = values + work->rows * work->spec->columns;
    for (int64_t i = 0; values + i < weights; i++) {
        if (!isnan(values[i])) continue;
        values[i] = weights[i % work->rows] = 0;
        piece->weighted = true;
    }
}

lace_status lace_named_take(const lace_named_spec *spec, const lace_raw *raw,
                            const lace_encoded *encoded, lace_buffer *store,
                            lace_named_piece *piece) {
    taking work = {spec, raw, NULL, spec->rows == LACE_ROWS_SAMPLES ? 1 : encoded->rows, store};
    if (raw->kind != LACE_RAW_SITES) work.picks = encoded->file_rows;
    LACE_TRY(lace_named_check(spec, raw));
    *piece = (lace_named_piece){store, store->size};
    lace_raw_array array = {0};
    for (lace_span rest = lace_span_of(spec->name), part; rest.begin < rest.end;) {
        next_part(raw, &rest, spec->rows, &part, &array);
        if (spec->rows == LACE_ROWS_SITES) work.rows = array.values.rows;
        LACE_TRY(put_columns(&work, &array.values, false));
    }
    piece->rows = work.rows;
    if (spec->rows == LACE_ROWS_SITES) {
        lace_buffer_append(store, array.coords, (size_t)(work.rows * raw->sites.dims) * WORD);
        return store->status;
    }
    if (spec->use != LACE_NAMED_INPUT) LACE_TRY(put_weights(&work, piece));
    if (spec->use == LACE_NAMED_TARGETS && work.rows > 0) weigh_gaps(&work, piece);
    return LACE_OK;
}

static lace_status add_view(lace_view view, const char *suffix, lace_pool *pool, lace_view *added) {
    char *name = NULL;
    const size_t bytes = strlen(view.name) + strlen(suffix) + 1;
    LACE_TAKE(pool, name, (int64_t)bytes);
    snprintf(name, bytes, "%s%s", view.name, suffix);
    *added = view;
    added->name = name;
    added->data = lace_pool_take(pool, view.rows * view.columns, WORD);
    return added->data ? LACE_OK : LACE_ERROR_MEMORY;
}

lace_status lace_named_join(const lace_named_spec *spec, const lace_named_piece *pieces,
                            int32_t samples, int32_t dims, lace_pool *pool, lace_view *views,
                            int32_t *view_count) {
    const bool own_sites = spec->rows == LACE_ROWS_SITES;
    bool weighted = false;
    int64_t rows = 0;
    for (int32_t sample = 0; sample < samples; sample++) {
        rows += pieces[sample].rows;
        weighted |= pieces[sample].weighted;
    }
    lace_view *values = &views[*view_count], *side = values + 1;
    const lace_array_type type =
        spec->use == LACE_NAMED_CLASSES ? LACE_ARRAY_INT32 : LACE_ARRAY_FLOAT32;
    LACE_TRY(add_view((lace_view){spec->name, NULL, type, rows, spec->columns}, "", pool, values));
    if (own_sites)
        LACE_TRY(add_view((lace_view){spec->name, NULL, LACE_ARRAY_INT32, rows, 1 + dims},
                          ".coords", pool, side));
    if (weighted)
        LACE_TRY(add_view((lace_view){spec->name, NULL, LACE_ARRAY_FLOAT32, rows, 1}, ".weights",
                          pool, side));
    *view_count += 1 + (own_sites || weighted);

    int64_t to = 0;
    for (int32_t sample = 0; sample < samples; sample++) {
        const lace_named_piece *piece = &pieces[sample];
        const char *from = lace_buffer_span(piece->store).begin + piece->first;
        const char *rest = from + piece->rows * spec->columns * WORD;
        for (int64_t row = 0; row < piece->rows; row++, to++) {
            for (int64_t c = 0; c < spec->columns; c++)
                memcpy((char *)lace_view_row(values, to) + c * WORD,
                       from + (c * piece->rows + row) * WORD, WORD);
            if (weighted) memcpy(lace_view_row(side, to), rest + row * WORD, WORD);
            if (!own_sites) continue;
            int32_t *site = lace_view_row(side, to);
            site[0] = sample;
            memcpy(site + 1, rest + row * dims * WORD, (size_t)dims * WORD);
        }
    }
    return LACE_OK;
}
