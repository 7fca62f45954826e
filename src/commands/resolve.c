#include "commands/resolve.h"

#include "data/cloud_survey.h"
#include "data/settle.h"
#include "datasets/class_tree.h"
#include "datasets/cloud_samples.h"
#include "datasets/sketch.h"
#include "formats/tables/table.h"
#include "formats/tmva/tmva.h"
#include "net/expand.h"
#include "train/settings.h"

#include <string.h>

/* What is known while a network is being resolved. */
typedef struct resolution {
    lace_job *job;
    json_t *network;
    const char *name;
    lace_source *source;
    lace_encoder *encoder;
    lace_names classes; /* of the first output */
    int32_t output_count;
    lace_names *later_classes; /* by output, as are their sizes */
    int32_t *later_outputs;
    json_t *parents, *inner_names;
    lace_data_facts facts;
    lace_model *model;
} resolution;

lace_status lace_blueprint_sketch(const lace_blueprint *blueprint, int32_t channels,
                                  int32_t outputs, lace_model **model) {
    const lace_data_facts facts = {.channels = channels, .outputs = outputs};
    LACE_TRY_IN(lace_network_sketch(blueprint->network, facts, model), "%s", blueprint->name);
    return LACE_OK;
}

/* The encoder needs the size of the field, which is known once there is a model of sorts. */
static lace_status resolve_input(resolution *work, const lace_model *sketched) {
    const lace_model_info *info = lace_model_describe(sketched);
    json_t *input = json_object_get(work->network, "input");
    if (!input) LACE_TRY(lace_put_object(work->network, "input", &input));
    LACE_TRY(lace_table_name_columns(work->source, input));
    LACE_TRY(lace_input_settle(work->network, work->source, work->job->compute.threads));
    LACE_TRY(lace_cloud_input_resolve(input, work->source, &work->job->run));
    LACE_TRY_IN(
        lace_encoder_create(input, &info->field, info->simplex, work->source, &work->encoder),
        "%s, on %s", work->name, lace_raw_kind_name(work->source->kind));
    LACE_TRY(
        lace_input_resolve_scale(input, work->encoder, work->source, work->job->compute.threads));
    work->facts.channels = work->encoder->channels;
    if (json_object_size(input) == 0) json_object_del(work->network, "input");
    return LACE_OK;
}

static lace_status gather_classes(const json_t *given, const lace_names *found,
                                  lace_names *classes) {
    const size_t count = given ? json_array_size(given) : (size_t)found->count;
    for (size_t i = 0; i < count; i++) {
        const char *name = given ? json_string_value(json_array_get(given, i)) : found->items[i];
        if (name) LACE_TRY(lace_names_add(classes, name, strlen(name), NULL));
    }
    return LACE_OK;
}

/* Looks at the first output's last layer that is not a bare activation. */
static bool ends_in_tree(const lace_model *model) {
    int32_t layer = lace_model_output(model, 0)->layer;
    while (layer > 0 && !strcmp(lace_model_layer(model, layer).type, "activation")) layer--;
    return layer >= 0 && !strcmp(lace_model_layer(model, layer).type, "tree_linear");
}

static lace_status lacks_parents(const json_t *network, bool *lacks) {
    json_t *expanded = NULL;
    LACE_TRY(lace_network_expand(network, &expanded));
    const json_t *layers = json_object_get(expanded, "layers");
    *lacks = true;
    for (size_t i = 0; i < json_array_size(layers); i++)
        if (json_object_get(json_array_get(layers, i), "parents")) *lacks = false;
    json_decref(expanded);
    return LACE_OK;
}

static lace_status resolve_tree(resolution *work) {
    bool needed = false;
    LACE_TRY(lacks_parents(work->network, &needed));
    if (!needed) return LACE_OK;
    if (work->classes.count)
        LACE_TRY(lace_hierarchy_number(&work->job->run, work->source, &work->classes,
                                       &work->parents, &work->inner_names));
    if (work->parents) {
        json_t *output = json_object_get(work->network, "output");
        if (!output) LACE_TRY(lace_put_object(work->network, "output", &output));
        LACE_TRY(lace_json_set(output, "nodes", json_incref(work->inner_names)));
    } else {
        if (work->classes.count)
            lace_warn(&work->job->warnings, "%s has no hierarchy, so the class tree is flat",
                      work->source->path);
        LACE_TRY(lace_flat_parents(work->facts.outputs, &work->parents));
    }
    work->facts.parents = work->parents;
    return LACE_OK;
}

/* Sizes an output by the labels of its first loss, and finds its classes if it has any. */
static lace_status size_output(resolution *work, const lace_model *sketched, int32_t index,
                               lace_names *classes, int32_t *size) {
    const lace_output_info *output = lace_model_output(sketched, index);
    const lace_loss_info *loss = NULL;
    for (int32_t i = lace_model_describe(sketched)->loss_count - 1; i >= 0; i--)
        if (lace_model_loss(sketched, i)->output == index) loss = lace_model_loss(sketched, i);
    if (!loss) return LACE_OK;
    if (loss->labels && !output->classes) {
        LACE_TRY(lace_named_survey(sketched, loss, work->source, classes, size));
    } else if (!loss->labels && work->source->labelling == LACE_TARGETS_PER_SAMPLE) {
        *size = work->encoder->target_count;
    } else {
        const lace_names *mapped = &work->encoder->classes;
        LACE_TRY(gather_classes(output->classes ? output->classes
                                                : lace_model_output(sketched, 0)->classes,
                                mapped->count ? mapped : &work->source->classes, classes));
    }
    if (classes->count)
        *size = classes->count == 2 && !strcmp(output->activation, "sigmoid") ? 1 : classes->count;
    /* Unlabelled data can still be drawn or timed. */
    if (*size == 0) *size = output->channels;
    return LACE_OK;
}

static lace_status resolve_outputs(resolution *work, const lace_model *sketched) {
    lace_train_settings settings;
    LACE_TRY_IN(lace_train_settings_read(sketched, &settings), "%s", work->name);
    if (settings.index_learning)
        work->facts.outputs = (int32_t)LACE_MIN(LACE_MAX(work->source->count, 1), INT32_MAX);
    else
        LACE_TRY(size_output(work, sketched, 0, &work->classes, &work->facts.outputs));
    const int32_t count = lace_model_describe(sketched)->output_count;
    LACE_NEW(work->later_outputs, count);
    LACE_NEW(work->later_classes, count);
    work->output_count = count;
    work->facts.later_outputs = work->later_outputs;
    for (int32_t i = 1; i < count; i++)
        LACE_TRY(size_output(work, sketched, i, &work->later_classes[i], &work->later_outputs[i]));
    return ends_in_tree(sketched) ? resolve_tree(work) : LACE_OK;
}

static bool are_numbers(const lace_names *names) {
    int64_t number = 0;
    for (int32_t i = 0; i < names->count; i++)
        if (!lace_span_integer(lace_span_of(names->items[i]), &number)) return false;
    return true;
}

/* Saves the classes' names in the network, if they are one for each of the output's channels. */
static lace_status name_output(resolution *work, int32_t index, bool *changed) {
    const lace_output_info *output = lace_model_output(work->model, index);
    const lace_names *classes = index ? &work->later_classes[index] : &work->classes;
    if (!classes->count || output->classes) return LACE_OK;
    if (classes->count != lace_class_count(output->channels)) {
        if (are_numbers(classes)) return LACE_OK;
        return LACE_FAIL(LACE_ERROR_DATA,
                         "has %d outputs, but %s has %d classes; leave \"channels\" out of the "
                         "last layer to take it from the data",
                         output->channels, work->source->path, classes->count);
    }
    json_t *names = NULL, *entries = json_object_get(work->network, "outputs");
    LACE_TRY(lace_put_array(index ? json_array_get(entries, (size_t)index) : work->network,
                            "classes", &names));
    for (int32_t i = 0; i < classes->count; i++)
        LACE_TRY(lace_json_append(names, lace_any_text(classes->items[i])));
    *changed = true;
    return LACE_OK;
}

static lace_status name_classes(resolution *work) {
    bool changed = false;
    for (int32_t i = 0; i < work->output_count; i++) LACE_TRY(name_output(work, i, &changed));
    if (!changed) return LACE_OK;
    lace_model_free(work->model);
    work->model = NULL;
    return lace_model_build(work->network, &work->facts, &work->model);
}

static lace_status resolve(resolution *work, const lace_blueprint *blueprint) {
    LACE_TRY(lace_blueprint_sketch(blueprint, 0, 0, &work->model));
    if (lace_model_describe(work->model)->per_sample)
        LACE_TRY(lace_cloud_samples_label_whole(work->source));
    LACE_TRY(resolve_input(work, work->model));
    LACE_TRY(resolve_outputs(work, work->model));
    lace_model_free(work->model);
    work->model = NULL;
    LACE_TRY_IN(lace_model_build(work->network, &work->facts, &work->model), "%s", blueprint->name);
    LACE_TRY_IN(name_classes(work), "%s", blueprint->name);
    lace_model_initialize(work->model, work->job->compute.seed);
    return LACE_OK;
}

static lace_status open_data(lace_job *job, const lace_blueprint *blueprint, const char *path,
                             bool training, lace_dataset *dataset) {
    json_t *network = json_incref(blueprint->network);
    if (!network)
        LACE_TRY(lace_tmva_booking_network(lace_buffer_span(&blueprint->booking), &network));
    job->reading.trained = blueprint->model != NULL;
    const lace_status status = lace_dataset_open(&job->reading, path, network, training, dataset);
    json_decref(network);
    return status;
}

void lace_warn_of_unused_augment(lace_job *job, const lace_blueprint *blueprint,
                                 const lace_source *training) {
    const json_t *input = json_object_get(blueprint->network, "input");
    if (training->kind == LACE_RAW_SITES && json_object_size(json_object_get(input, "augment")) > 0)
        lace_warn(&job->warnings, "ready-made sites skip the encoder, and so its \"augment\"");
}

lace_status lace_blueprint_resolve(lace_job *job, lace_blueprint *blueprint, const char *path,
                                   bool training, lace_dataset *dataset) {
    LACE_TRY(open_data(job, blueprint, path, training, dataset));
    if (training) lace_warn_of_unused_augment(job, blueprint, dataset->source);
    return lace_blueprint_fit(job, blueprint, dataset);
}

lace_status lace_blueprint_fit(lace_job *job, lace_blueprint *blueprint, lace_dataset *dataset) {
    LACE_TRY(lace_blueprint_book(job, blueprint, dataset->source));
    if (blueprint->model) return lace_dataset_bind(dataset, blueprint->model);

    resolution work = {.job = job,
                       .network = blueprint->network,
                       .name = blueprint->name,
                       .source = dataset->source};
    lace_status status = resolve(&work, blueprint);
    if (status == LACE_OK) status = lace_dataset_bind(dataset, work.model);
    lace_encoder_free(work.encoder);
    lace_names_free(&work.classes);
    for (int32_t i = 0; i < work.output_count; i++) lace_names_free(&work.later_classes[i]);
    lace_free(work.later_classes);
    lace_free(work.later_outputs);
    json_decref(work.parents);
    json_decref(work.inner_names);
    lace_model_free(work.model);
    return status;
}
