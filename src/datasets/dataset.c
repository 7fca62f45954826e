#include "datasets/dataset.h"

#include "datasets/cloud_samples.h"
#include "datasets/open.h"

#include <stdio.h>
#include <string.h>

lace_status lace_dataset_open(const lace_open_options *reading, const char *path,
                              const json_t *network, bool training, lace_dataset *dataset) {
    if (!path) return LACE_FAIL(LACE_ERROR_ARGUMENT, "no data are named");
    lace_open_options options = *reading;
    options.training = training;
    options.network = network;
    options.input = json_object_get(network, "input");
    return lace_source_open(path, &options, &dataset->source);
}

static lace_status list_classes(lace_dataset *dataset) {
    const json_t *names = json_object_get(lace_model_json(dataset->model), "classes");
    for (size_t i = 0; i < json_array_size(names); i++) {
        const json_t *name = json_array_get(names, i);
        if (!json_is_string(name) || lace_names_find(&dataset->classes, json_string_value(name),
                                                     json_string_length(name)) >= 0)
            return LACE_FAIL(LACE_ERROR_DATA, "the network's \"classes\" must be distinct strings");
        LACE_TRY(lace_names_add(&dataset->classes, json_string_value(name),
                                json_string_length(name), NULL));
    }
    dataset->named = dataset->classes.count > 0;
    const int32_t count = lace_class_count(lace_model_describe(dataset->model)->outputs);
    for (int32_t i = dataset->classes.count; i < count; i++) {
        char number[sizeof "-2147483648"];
        const int length = snprintf(number, sizeof number, "%d", i);
        LACE_TRY(lace_names_add(&dataset->classes, number, length, NULL));
    }
    return LACE_OK;
}

lace_status lace_dataset_bind(lace_dataset *dataset, const lace_model *model) {
    const lace_model_info *info = lace_model_describe(model);
    const char *path = dataset->source->path;
    dataset->model = lace_model_retain(model);
    if (info->per_sample) LACE_TRY(lace_cloud_samples_label_whole(dataset->source));
    if (!info->per_sample && dataset->source->label_rows)
        dataset->source->label_rows(dataset->source);
    LACE_TRY(lace_encoder_for_model(model, dataset->source, &dataset->encoder));
    if (dataset->source->count > 0 && dataset->encoder->channels != info->channels)
        return LACE_FAIL(LACE_ERROR_DATA, "%s: gives %d channels, but the network takes %d", path,
                         dataset->encoder->channels, info->channels);
    return list_classes(dataset);
}

lace_status lace_dataset_open_for(const lace_open_options *reading, const char *path,
                                  const lace_model *model, lace_dataset *dataset) {
    LACE_TRY(lace_dataset_open(reading, path, lace_model_json(model), false, dataset));
    return lace_dataset_bind(dataset, model);
}

void lace_dataset_free(lace_dataset *dataset) {
    lace_names_free(&dataset->classes);
    lace_names_free(&dataset->unknown);
    lace_class_map_free(&dataset->class_map);
    lace_encoder_free(dataset->encoder);
    if (dataset->source) lace_source_free(dataset->source);
    lace_model_free(dataset->model);
    *dataset = (lace_dataset){0};
}

lace_status lace_dataset_batcher(const lace_dataset *dataset, int threads, lace_batcher **batcher) {
    return lace_batcher_create(dataset->source, dataset->encoder,
                               dataset->labelled ? &dataset->class_map : NULL, threads, batcher);
}

static const char *how_to_label(lace_raw_kind kind, bool per_sample) {
    if (kind == LACE_RAW_EVENT)
        return "; name their column with --label, or the targets with --target";
    if (kind == LACE_RAW_CLOUD && !per_sample)
        return "; points need a value named \"label\" (in text, by a first line of names) or a "
               "label file beside them";
    return "";
}

lace_status lace_dataset_fail_all_ignored(const lace_dataset *dataset) {
    return LACE_FAIL(LACE_ERROR_DATA, "%s: every label is one to ignore%s", dataset->source->path,
                     dataset->encoder->classes.count ? ", as the network's \"labels\" lack its id"
                                                     : "");
}

static lace_status match_classes(lace_dataset *dataset, lace_names *unknown) {
    static const lace_names unnamed = {0};
    const lace_source *source = dataset->source;
    const lace_names *mapped = &dataset->encoder->classes;
    const bool remapped = source->labelling == LACE_LABEL_PER_ROW && mapped->count > 0;
    /* A batch's labels count the classes, even those that are called 1 and 2, or 2 and 6. */
    const bool counted =
        source->kind == LACE_RAW_SITES && source->classes.count <= dataset->classes.count;
    return lace_class_map_make(remapped ? mapped : &source->classes,
                               dataset->named && !counted ? &dataset->classes : &unnamed,
                               dataset->classes.count, unknown, &dataset->class_map);
}

static lace_status use_labels(lace_dataset *dataset, lace_names *unknown) {
    const lace_source *source = dataset->source;
    const lace_model_info *info = lace_model_describe(dataset->model);
    const bool per_row = source->labelling == LACE_LABEL_PER_ROW;
    if (source->count == 0) return LACE_FAIL(LACE_ERROR_DATA, "%s: has no samples", source->path);
    if (source->labelling == LACE_UNLABELLED)
        return LACE_FAIL(LACE_ERROR_DATA, "%s: has no labels%s", source->path,
                         how_to_label(source->kind, info->per_sample));
    if (per_row == info->per_sample)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "%s: has a label for each %s, but the network answers for each %s",
                         source->path, per_row ? "row" : "sample", per_row ? "sample" : "row");
    if (source->labelling == LACE_TARGETS_PER_SAMPLE &&
        dataset->encoder->target_count != info->outputs)
        return LACE_FAIL(LACE_ERROR_DATA, "%s: has %d targets, but the network has %d outputs",
                         source->path, dataset->encoder->target_count, info->outputs);
    LACE_TRY_IN(match_classes(dataset, unknown), "%s", source->path);
    dataset->labelled = true;
    return LACE_OK;
}

lace_status lace_dataset_use_labels(lace_dataset *dataset) { return use_labels(dataset, NULL); }

lace_status lace_dataset_score_labels(lace_dataset *dataset) {
    return use_labels(dataset, &dataset->unknown);
}

const char *lace_dataset_file(const lace_dataset *dataset, int64_t sample) {
    const lace_source *source = dataset->source;
    return source->file ? source->file(source, sample) : source->path;
}
