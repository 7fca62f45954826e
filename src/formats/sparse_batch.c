/* The sparse batch file: safetensors with "coords", "features" and perhaps "labels" or
 * "targets", and "weights"; and any arrays that a network reads by name. */
#include "formats/format.h"

#include "backend/sites.h"
#include "formats/containers/safetensors.h"
#include "formats/containers/scalar.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Empty samples take no room in a file, so nothing else bounds their number. */
enum { MOST_EMPTY_SAMPLES = 1 << 24 };

/* Rows of the file, grouped by sample. */
typedef struct grouping {
    int64_t *first; /* [samples + 1] */
    int64_t *file_rows;
    int32_t *coords;
} grouping;

typedef struct named_array {
    lace_raw_array all;
    const int64_t *first; /* NULL for a row per sample */
} named_array;

typedef struct batch_file {
    lace_pool memory; /* of the groupings and the named arrays */
    int32_t dims, channels, target_count, array_count;
    grouping rows;
    named_array *arrays;
    int32_t *labels, *row_labels; /* `labels` are in the file's order */
    float *features, *targets, *weights;
} batch_file;

typedef struct batch_tensors {
    const lace_stored_tensor *coords, *features, *labels;
    int64_t rows;
} batch_tensors;

static bool has_type(const lace_stored_tensor *tensor, const char *dtype) {
    return strcmp(tensor->dtype, dtype) == 0;
}

static int64_t integer_at(const lace_stored_tensor *tensor, int64_t i) {
    return has_type(tensor, "I32") ? ((const int32_t *)tensor->data)[i]
                                   : ((const int64_t *)tensor->data)[i];
}

static double real_at(const lace_stored_tensor *tensor, bool wide, int64_t i) {
    return wide ? ((const double *)tensor->data)[i] : ((const float *)tensor->data)[i];
}

static lace_status check_tensor(const lace_stored_tensor *tensor, const char *name, int rank,
                                const char *dtype, const char *wider_dtype) {
    if (!tensor)
        return LACE_FAIL(LACE_ERROR_DATA, "there is no tensor \"%s\", so it is not a sparse batch",
                         name);
    if (tensor->rank != rank)
        return LACE_FAIL(LACE_ERROR_DATA, "\"%s\" has %d axes, not %d", name, tensor->rank, rank);
    if (!has_type(tensor, dtype) && !has_type(tensor, wider_dtype))
        return LACE_FAIL(LACE_ERROR_DATA, "\"%s\" is of type %s, not %s or %s", name, tensor->dtype,
                         dtype, wider_dtype);
    return LACE_OK;
}

static lace_status find_tensors(const lace_safetensors *file, batch_tensors *found) {
    const lace_stored_tensor *coords = lace_safetensors_find(file, "coords");
    const lace_stored_tensor *features = lace_safetensors_find(file, "features");
    const lace_stored_tensor *labels = lace_safetensors_find(file, "labels");
    LACE_TRY(check_tensor(coords, "coords", 2, "I32", "I64"));
    LACE_TRY(check_tensor(features, "features", 2, "F32", "F64"));
    if (labels) LACE_TRY(check_tensor(labels, "labels", 1, "I32", "I64"));
    if (coords->shape[0] != features->shape[0])
        return LACE_FAIL(LACE_ERROR_DATA, "\"coords\" has %lld rows, but \"features\" has %lld",
                         (long long)coords->shape[0], (long long)features->shape[0]);
    if (coords->shape[1] < 2 || coords->shape[1] > 1 + LACE_MAX_DIMS)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "\"coords\" has %lld columns, not a sample index and 1 to %d coordinates",
                         (long long)coords->shape[1], LACE_MAX_DIMS);
    if (features->shape[1] < 1 || features->shape[1] > INT32_MAX)
        return LACE_FAIL(LACE_ERROR_DATA, "\"features\" cannot have %lld channels",
                         (long long)features->shape[1]);
    *found = (batch_tensors){coords, features, labels, coords->shape[0]};
    return LACE_OK;
}

static int64_t sample_of(const batch_tensors *tensors, int64_t row) {
    return integer_at(tensors->coords, row * tensors->coords->shape[1]);
}

static lace_status count_samples(const batch_tensors *tensors, const char *stated, int64_t *count) {
    int64_t limit = tensors->rows + MOST_EMPTY_SAMPLES;
    if (stated) {
        if (!lace_span_integer(lace_span_of(stated), count) || *count < 0 || *count > limit)
            return LACE_FAIL(LACE_ERROR_DATA,
                             "\"samples\" must be a number from 0 to %lld, not \"%.40s\"",
                             (long long)limit, stated);
        limit = *count;
    }
    for (int64_t row = 0; row < tensors->rows; row++) {
        const int64_t sample = sample_of(tensors, row);
        if (sample < 0 || sample >= limit)
            return LACE_FAIL(
                LACE_ERROR_DATA, "row %lld has the sample index %lld, but %s %lld samples",
                (long long)row, (long long)sample,
                stated ? "the file has" : "indices begin at 0, for at most", (long long)limit);
        *count = LACE_MAX(*count, sample + 1);
    }
    return LACE_OK;
}

/* A counting sort, which keeps the order of each sample's rows. */
static lace_status group_rows(const batch_tensors *tensors, int64_t samples, batch_file *own,
                              grouping *rows) {
    const int64_t dims = own->dims;
    LACE_TAKE(&own->memory, rows->first, samples + 2);
    LACE_TAKE(&own->memory, rows->file_rows, tensors->rows);
    LACE_TAKE(&own->memory, rows->coords, tensors->rows * dims);
    memset(rows->first, 0, (size_t)(samples + 2) * sizeof *rows->first);
    for (int64_t row = 0; row < tensors->rows; row++) rows->first[sample_of(tensors, row) + 2]++;
    for (int64_t sample = 0; sample < samples; sample++)
        rows->first[sample + 2] += rows->first[sample + 1];
    for (int64_t from = 0; from < tensors->rows; from++) {
        const int64_t row = rows->first[sample_of(tensors, from) + 1]++;
        rows->file_rows[row] = from;
        for (int axis = 0; axis < dims; axis++) {
            const int64_t coord = integer_at(tensors->coords, from * (1 + dims) + 1 + axis);
            if (coord < INT32_MIN || coord > INT32_MAX)
                return LACE_FAIL(LACE_ERROR_DATA,
                                 "row %lld has the coordinate %lld, beyond 32 bits",
                                 (long long)from, (long long)coord);
            rows->coords[row * dims + axis] = (int32_t)coord;
        }
    }
    return LACE_OK;
}

static lace_status copy_features(const batch_tensors *tensors, batch_file *own) {
    const int64_t channels = own->channels;
    const bool wide = has_type(tensors->features, "F64");
    LACE_NEW(own->features, tensors->rows * channels);
    for (int64_t row = 0; row < tensors->rows; row++) {
        const int64_t from = own->rows.file_rows[row];
        for (int64_t c = 0; c < channels; c++) {
            const double value = real_at(tensors->features, wide, from * channels + c);
            if (!(fabs(value) <= FLT_MAX))
                return LACE_FAIL(
                    LACE_ERROR_DATA,
                    "row %lld has the feature %g in channel %lld, which is not finite%s",
                    (long long)from, value, (long long)c, isfinite(value) ? " in 32 bits" : "");
            own->features[row * channels + c] = (float)value;
        }
    }
    return LACE_OK;
}

static void label_rows(lace_source *source) { source->labelling = LACE_LABEL_PER_ROW; }

static lace_status copy_labels(const batch_tensors *tensors, batch_file *own, lace_source *source) {
    const int64_t count = tensors->labels->count;
    if (count != source->count && count != tensors->rows)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "there are %lld labels for %lld samples of %lld rows in all",
                         (long long)count, (long long)source->count, (long long)tensors->rows);
    source->labelling = count == source->count ? LACE_LABEL_PER_SAMPLE : LACE_LABEL_PER_ROW;
    LACE_NEW(own->labels, count);
    int64_t largest = -1;
    for (int64_t i = 0; i < count; i++) {
        const int64_t label = integer_at(tensors->labels, i);
        if (label < -1)
            return LACE_FAIL(LACE_ERROR_DATA, "label %lld is %lld, neither a class nor -1 for none",
                             (long long)i, (long long)label);
        largest = LACE_MAX(largest, label);
        own->labels[i] = (int32_t)label;
    }
    if (count == tensors->rows) {
        LACE_NEW(own->row_labels, count);
        for (int64_t i = 0; i < count; i++)
            own->row_labels[i] = own->labels[own->rows.file_rows[i]];
        if (count == source->count) source->label_rows = label_rows;
    }
    return lace_source_number_classes(source, largest);
}

/* Copies the tensor of this name, if there is one. It has a row for each sample. */
static lace_status copy_per_sample(const lace_safetensors *file, const char *name, int rank,
                                   int64_t samples, float **values) {
    const lace_stored_tensor *tensor = lace_safetensors_find(file, name);
    if (!tensor) return LACE_OK;
    LACE_TRY(check_tensor(tensor, name, rank, "F32", "F64"));
    if (tensor->shape[0] != samples || tensor->count < samples || tensor->count > INT32_MAX)
        return LACE_FAIL(
            LACE_ERROR_DATA,
            "\"%s\" needs a row for each of the %lld samples, but has %lld values in %lld rows",
            name, (long long)samples, (long long)tensor->count, (long long)tensor->shape[0]);
    LACE_NEW(*values, tensor->count);
    for (int64_t i = 0; i < tensor->count; i++) {
        (*values)[i] = (float)real_at(tensor, has_type(tensor, "F64"), i);
        if (!isfinite((*values)[i]))
            return LACE_FAIL(LACE_ERROR_DATA, "value %lld of \"%s\" is not finite", (long long)i,
                             name);
    }
    return LACE_OK;
}

static lace_status copy_targets(const lace_safetensors *file, batch_file *own,
                                lace_source *source) {
    LACE_TRY(copy_per_sample(file, "targets", 2, source->count, &own->targets));
    LACE_TRY(copy_per_sample(file, "weights", 1, source->count, &own->weights));
    if (own->targets && own->labels)
        return LACE_FAIL(LACE_ERROR_DATA, "it has both \"labels\" and \"targets\"");
    if (own->weights && source->labelling == LACE_LABEL_PER_ROW)
        return LACE_FAIL(LACE_ERROR_DATA, "\"weights\" need labels for samples, not for rows");
    source->weighted = own->weights != NULL;
    if (source->weighted) source->label_rows = NULL;
    if (!own->targets || source->count == 0) return LACE_OK;
    source->labelling = LACE_TARGETS_PER_SAMPLE;
    own->target_count = (int32_t)lace_safetensors_find(file, "targets")->shape[1];
    return LACE_OK;
}

/* Keeps whole numbers as int32, and others as float32. */
static lace_status copy_array(const lace_stored_tensor *tensor, lace_row_kind kind,
                              const grouping *rows, batch_file *own) {
    const char *dtype = has_type(tensor, "BOOL") ? "U8" : tensor->dtype;
    const lace_scalar_type type = {dtype[0] == 'F'   ? LACE_SCALAR_FLOAT
                                   : dtype[0] == 'I' ? LACE_SCALAR_SIGNED
                                                     : LACE_SCALAR_UNSIGNED,
                                   (int32_t)strtol(dtype + 1, NULL, 10) / 8};
    if (!lace_scalar_type_valid(type))
        return LACE_FAIL(LACE_ERROR_DATA, "it is of type %s; store it as F32", tensor->dtype);
    const bool whole = type.kind != LACE_SCALAR_FLOAT;
    const int64_t columns = tensor->rank == 2 ? tensor->shape[1] : 1;
    const lace_column stored = {tensor->data, type.bytes, type};
    char *name = NULL;
    int32_t *words = NULL;
    LACE_TAKE(&own->memory, name, (int64_t)strlen(tensor->name) + 1);
    LACE_TAKE(&own->memory, words, tensor->count);
    for (int64_t i = 0; i < tensor->count; i++) {
        const int64_t row = rows ? rows->file_rows[i / columns] : i / columns;
        const double value = lace_column_at(&stored, row * columns + i % columns);
        if (whole && (value < INT32_MIN || value > INT32_MAX))
            return LACE_FAIL(LACE_ERROR_DATA, "row %lld has %.0f, beyond 32 bits", (long long)row,
                             value);
        if (whole)
            words[i] = (int32_t)value;
        else
            memcpy(&words[i], &(float){(float)value}, sizeof(float));
    }
    memcpy(name, tensor->name, strlen(tensor->name) + 1);
    own->arrays[own->array_count++] = (named_array){
        {{name, words, whole ? LACE_ARRAY_INT32 : LACE_ARRAY_FLOAT32, .columns = (int32_t)columns},
         kind,
         kind == LACE_ROWS_SITES ? rows->coords : NULL},
        rows ? rows->first : NULL};
    return LACE_OK;
}

static lace_status copy_on_sites(const batch_tensors *tensors, int64_t samples, batch_file *own) {
    const lace_stored_tensor *coords = tensors->coords;
    LACE_TRY(check_tensor(coords, coords->name, 2, "I32", "I64"));
    if (coords->shape[0] != tensors->rows || coords->shape[1] != 1 + own->dims)
        return LACE_FAIL(LACE_ERROR_DATA, "\"%s\" must be [%lld, %d]", coords->name,
                         (long long)tensors->rows, 1 + own->dims);
    for (int64_t row = 0; row < tensors->rows; row++)
        if (sample_of(tensors, row) < 0 || sample_of(tensors, row) >= samples)
            return LACE_FAIL(LACE_ERROR_DATA,
                             "row %lld has the sample index %lld, but the file has %lld samples",
                             (long long)row, (long long)sample_of(tensors, row),
                             (long long)samples);
    grouping rows;
    LACE_TRY(group_rows(tensors, samples, own, &rows));
    return copy_array(tensors->features, LACE_ROWS_SITES, &rows, own);
}

/* With as many rows as both the file and its samples, an array can serve for either. */
static lace_status copy_named(const lace_safetensors *file, const lace_stored_tensor *tensor,
                              int64_t samples, batch_file *own) {
    const int64_t rows = tensor->shape[0], all = own->rows.first[samples];
    if (tensor->rank < 1 || tensor->rank > 2 ||
        (tensor->rank == 2 && (tensor->shape[1] < 1 || tensor->shape[1] > INT32_MAX)))
        return LACE_FAIL(LACE_ERROR_DATA, "it must be [rows] or [rows, columns]");
    char name[LACE_MESSAGE_BYTES];
    snprintf(name, sizeof name, "%s.coords", tensor->name);
    const batch_tensors sited = {lace_safetensors_find(file, name), tensor, NULL, rows};
    if (sited.coords) return copy_on_sites(&sited, samples, own);
    if (rows != all && rows != samples)
        return LACE_FAIL(LACE_ERROR_DATA, "it has %lld rows, for %lld samples of %lld rows in all",
                         (long long)rows, (long long)samples, (long long)all);
    if (rows == all) LACE_TRY(copy_array(tensor, LACE_ROWS_POINTS, &own->rows, own));
    return rows == samples ? copy_array(tensor, LACE_ROWS_SAMPLES, NULL, own) : LACE_OK;
}

static bool is_named_array(const char *name) {
    static const char *const others[] = {"coords", "features", "labels", "targets", "weights"};
    for (int i = 0; i < LACE_COUNT_OF(others); i++)
        if (!strcmp(name, others[i])) return false;
    const char *suffix = strrchr(name, '.');
    return !suffix || strcmp(suffix, ".coords") != 0;
}

/* A file may hold other tensors too. Without a network to say which count, those that fit do. */
static lace_status copy_arrays(const lace_safetensors *file, const json_t *wanted, int64_t samples,
                               batch_file *own) {
    LACE_TAKE(&own->memory, own->arrays, 2 * (int64_t)file->count);
    for (const lace_stored_tensor *tensor = file->tensors; tensor < file->tensors + file->count;
         tensor++) {
        if (!is_named_array(tensor->name) || (wanted && !json_object_get(wanted, tensor->name)))
            continue;
        const lace_status status = copy_named(file, tensor, samples, own);
        if (wanted || status != LACE_ERROR_DATA) LACE_TRY_IN(status, "\"%.60s\"", tensor->name);
    }
    return LACE_OK;
}

static lace_status slice_arrays(const batch_file *own, int64_t index, lace_pool *scratch,
                                lace_raw_sites *sites) {
    lace_raw_array *arrays = NULL;
    LACE_TAKE(scratch, arrays, own->array_count);
    for (int32_t i = 0; i < own->array_count; i++) {
        const int64_t *first = own->arrays[i].first, row = first ? first[index] : index;
        arrays[i] = own->arrays[i].all;
        arrays[i].values.data = (int32_t *)arrays[i].values.data + row * arrays[i].values.columns;
        arrays[i].values.rows = first ? first[index + 1] - row : 1;
        if (arrays[i].coords) arrays[i].coords += row * own->dims;
    }
    sites->arrays = arrays;
    sites->array_count = own->array_count;
    return LACE_OK;
}

static lace_status get(const lace_source *source, int64_t index, lace_pool *scratch,
                       lace_raw *raw) {
    const batch_file *own = source->own;
    const int64_t first = own->rows.first[index];
    *raw = (lace_raw){
        .kind = LACE_RAW_SITES,
        .label = source->labelling == LACE_LABEL_PER_SAMPLE ? own->labels[index] : -1,
        .weight = own->weights ? own->weights[index] : 1,
        .sites = {.rows = own->rows.first[index + 1] - first,
                  .dims = own->dims,
                  .channels = own->channels,
                  .coords = own->rows.coords + first * own->dims,
                  .features = own->features + first * own->channels,
                  .labels =
                      source->labelling == LACE_LABEL_PER_ROW ? own->row_labels + first : NULL,
                  .file_rows = own->rows.file_rows + first,
                  .target_count = own->target_count,
                  .targets = own->targets ? own->targets + index * own->target_count : NULL}};
    return own->array_count ? slice_arrays(own, index, scratch, &raw->sites) : LACE_OK;
}

static void close_batch(lace_source *source) {
    batch_file *own = source->own;
    lace_pool_free(&own->memory);
    lace_free(own->labels);
    lace_free(own->row_labels);
    lace_free(own->features);
    lace_free(own->targets);
    lace_free(own->weights);
    lace_free(own);
}

static lace_status load(const lace_safetensors *file, const json_t *wanted, lace_source *source) {
    batch_tensors tensors;
    LACE_TRY(find_tensors(file, &tensors));
    LACE_TRY(count_samples(&tensors, lace_safetensors_metadata(file, "samples"), &source->count));
    batch_file *own = NULL;
    LACE_NEW(own, 1);
    source->own = own;
    source->get = get;
    source->close = close_batch;
    own->dims = (int32_t)tensors.coords->shape[1] - 1;
    own->channels = (int32_t)tensors.features->shape[1];
    LACE_TRY(group_rows(&tensors, source->count, own, &own->rows));
    LACE_TRY(copy_features(&tensors, own));
    LACE_TRY(copy_arrays(file, wanted, source->count, own));
    if (tensors.labels) LACE_TRY(copy_labels(&tensors, own, source));
    return copy_targets(file, own, source);
}

static lace_status open_batch(const char *path, const lace_open_options *options,
                              lace_source *source) {
    lace_safetensors file = {0};
    lace_status status = lace_safetensors_read(path, &file);
    if (status == LACE_OK) {
        status = load(&file, options->wanted, source);
        if (status != LACE_OK) lace_error_prefix("%s", path);
    }
    lace_safetensors_free(&file);
    return status;
}

static bool recognise(lace_span start) {
    return lace_safetensors_recognise(start) && lace_span_contains(start, "\"coords\"");
}

static const char *const suffixes[] = {".safetensors", NULL};

const lace_format lace_format_sparse_batch = {.name = "sparse",
                                              .kind = LACE_RAW_SITES,
                                              .suffixes = suffixes,
                                              .recognise = recognise,
                                              .open = open_batch};
