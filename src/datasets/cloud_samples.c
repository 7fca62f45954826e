#include "datasets/cloud_samples.h"

#include "formats/clouds/cloud_samples.h"

#include <stdio.h>

typedef struct sample_origin {
    int64_t file;
    int32_t label;
} sample_origin;

typedef struct cloud_samples {
    lace_source files; /* shares its path, classes and tree with the source that it became */
    lace_pool memory;
    lace_shape *shapes; /* NULL while the files are the samples */
    sample_origin *origins;
    int64_t count, rows, shape_capacity, origin_capacity;
} cloud_samples;

static const char *file_of(const lace_source *source, int64_t index) {
    const cloud_samples *own = source->own;
    return own->files.file(&own->files, own->shapes ? own->origins[index].file : index);
}

static lace_status get(const lace_source *source, int64_t index, lace_pool *scratch,
                       lace_raw *raw) {
    const cloud_samples *own = source->own;
    if (own->shapes) {
        *raw =
            (lace_raw){LACE_RAW_CLOUD, own->origins[index].label, 1, .shape = own->shapes[index]};
        return LACE_OK;
    }
    LACE_TRY(own->files.get(&own->files, index, scratch, raw));
    if (raw->shape.sample_count <= 1) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA,
                     "%s: a column parts it into %d samples, but %s has no such column; give "
                     "--sample-column none to take each file as one cloud",
                     file_of(source, index), raw->shape.sample_count, file_of(source, 0));
}

static void close_samples(lace_source *source) {
    cloud_samples *own = source->own;
    own->files.close(&own->files);
    lace_pool_free(&own->memory);
    lace_free(own->shapes);
    lace_free(own->origins);
    lace_free(own);
}

static lace_status add_file(cloud_samples *own, int64_t file, const lace_raw *raw) {
    if (raw->kind != LACE_RAW_CLOUD)
        return LACE_FAIL(LACE_ERROR_DATA, "%s: is a mesh, among clouds of many samples",
                         own->files.file(&own->files, file));
    const int64_t end = own->count + (raw->shape.samples ? raw->shape.sample_count : 1);
    LACE_RESERVE(own->shapes, own->shape_capacity, end + 1);
    LACE_RESERVE(own->origins, own->origin_capacity, end + 1);
    LACE_TRY(lace_shape_split(&raw->shape, own->rows, &own->memory, own->shapes + own->count));
    while (own->count < end) own->origins[own->count++] = (sample_origin){file, raw->label};
    own->rows += raw->shape.points;
    return LACE_OK;
}

static lace_status read_files(cloud_samples *own, lace_pool *scratch) {
    for (int64_t file = 0; file < own->files.count; file++) {
        lace_raw raw;
        lace_pool_reset(scratch);
        LACE_TRY(lace_source_get(&own->files, file, scratch, &raw));
        if (file == 0 && !raw.shape.samples) return LACE_OK;
        LACE_TRY(add_file(own, file, &raw));
    }
    return LACE_OK;
}

lace_status lace_cloud_samples_split(lace_source *source) {
    if (source->kind != LACE_RAW_CLOUD || !source->file) return LACE_OK;
    cloud_samples *own;
    LACE_NEW(own, 1);
    own->files = *source;
    source->own = own;
    source->get = get;
    source->file = file_of;
    source->close = close_samples;
    lace_pool scratch = {0};
    const lace_status status = read_files(own, &scratch);
    lace_pool_free(&scratch);
    if (own->shapes) source->count = own->count;
    return status;
}

static bool has_one_label(const lace_shape *shape) {
    for (int64_t i = 1; shape->labels && i < shape->points; i++)
        if (shape->labels[i] != shape->labels[0]) return false;
    return shape->labels && shape->points > 0;
}

lace_status lace_cloud_samples_label_whole(lace_source *source) {
    if (source->get != get || source->labelling != LACE_LABEL_PER_ROW) return LACE_OK;
    cloud_samples *own = source->own;
    if (!own->shapes) return LACE_OK;
    for (int64_t i = 0; i < own->count; i++)
        if (!has_one_label(&own->shapes[i])) return LACE_OK;
    int32_t *labels;
    LACE_TAKE(&own->memory, labels, own->count);
    for (int64_t i = 0; i < own->count; i++) {
        char name[sizeof "-2147483648"];
        labels[i] = own->shapes[i].labels[0];
        snprintf(name, sizeof name, "%d", labels[i]);
        if (labels[i] >= 0)
            LACE_TRY(lace_class_add(&source->classes, lace_span_of(name), &labels[i]));
    }
    LACE_TRY(lace_source_sort_classes(source, labels, own->count));
    for (int64_t i = 0; i < own->count; i++) {
        own->origins[i].label = labels[i];
        own->shapes[i].labels = NULL;
    }
    source->labelling = LACE_LABEL_PER_SAMPLE;
    return LACE_OK;
}
