/* The sparse batch file: safetensors with "coords", "features" and perhaps "labels" or
 * "targets", and "weights". */
#include "formats/format.h"

#include "backend/sites.h"
#include "formats/containers/safetensors.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* Empty samples take no room in a file, so nothing else bounds their number. */
enum { MOST_EMPTY_SAMPLES = 1 << 24 };

/* The file's rows, grouped by sample. */
typedef struct batch_file {
    int32_t dims, channels, target_count;
    int64_t *first; /* [samples + 1] */
    int64_t *file_rows;
    int32_t *coords, *labels, *row_labels; /* `labels` are in the file's order */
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
static lace_status group_rows(const batch_tensors *tensors, int64_t samples, batch_file *own) {
    LACE_NEW(own->first, samples + 2);
    LACE_NEW(own->file_rows, tensors->rows);
    for (int64_t row = 0; row < tensors->rows; row++) own->first[sample_of(tensors, row) + 2]++;
    for (int64_t sample = 0; sample < samples; sample++)
        own->first[sample + 2] += own->first[sample + 1];
    for (int64_t row = 0; row < tensors->rows; row++)
        own->file_rows[own->first[sample_of(tensors, row) + 1]++] = row;
    return LACE_OK;
}

static lace_status copy_rows(const batch_tensors *tensors, batch_file *own) {
    const int64_t dims = own->dims, channels = own->channels;
    const bool wide = has_type(tensors->features, "F64");
    LACE_NEW(own->coords, tensors->rows * dims);
    LACE_NEW(own->features, tensors->rows * channels);
    for (int64_t row = 0; row < tensors->rows; row++) {
        const int64_t from = own->file_rows[row];
        for (int axis = 0; axis < dims; axis++) {
            const int64_t coord = integer_at(tensors->coords, from * (1 + dims) + 1 + axis);
            if (coord < INT32_MIN || coord > INT32_MAX)
                return LACE_FAIL(LACE_ERROR_DATA,
                                 "row %lld has the coordinate %lld, beyond 32 bits",
                                 (long long)from, (long long)coord);
            own->coords[row * dims + axis] = (int32_t)coord;
        }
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
        for (int64_t i = 0; i < count; i++) own->row_labels[i] = own->labels[own->file_rows[i]];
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

static lace_status get(const lace_source *source, int64_t index, lace_pool *scratch,
                       lace_raw *raw) {
    (void)scratch;
    const batch_file *own = source->own;
    const int64_t first = own->first[index];
    *raw = (lace_raw){
        .kind = LACE_RAW_SITES,
        .label = source->labelling == LACE_LABEL_PER_SAMPLE ? own->labels[index] : -1,
        .weight = own->weights ? own->weights[index] : 1,
        .sites = {.rows = own->first[index + 1] - first,
                  .dims = own->dims,
                  .channels = own->channels,
                  .coords = own->coords + first * own->dims,
                  .features = own->features + first * own->channels,
                  .labels =
                      source->labelling == LACE_LABEL_PER_ROW ? own->row_labels + first : NULL,
                  .file_rows = own->file_rows + first,
                  .target_count = own->target_count,
                  .targets = own->targets ? own->targets + index * own->target_count : NULL}};
    return LACE_OK;
}

static void close_batch(lace_source *source) {
    batch_file *own = source->own;
    lace_free(own->first);
    lace_free(own->file_rows);
    lace_free(own->coords);
    lace_free(own->labels);
    lace_free(own->row_labels);
    lace_free(own->features);
    lace_free(own->targets);
    lace_free(own->weights);
    lace_free(own);
}

static lace_status load(const lace_safetensors *file, lace_source *source) {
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
    LACE_TRY(group_rows(&tensors, source->count, own));
    LACE_TRY(copy_rows(&tensors, own));
    if (tensors.labels) LACE_TRY(copy_labels(&tensors, own, source));
    return copy_targets(file, own, source);
}

static lace_status open_batch(const char *path, const lace_open_options *options,
                              lace_source *source) {
    (void)options;
    lace_safetensors file = {0};
    lace_status status = lace_safetensors_read(path, &file);
    if (status == LACE_OK) {
        status = load(&file, source);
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
