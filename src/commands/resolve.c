#include "commands/resolve.h"

#include "data/cloud_survey.h"
#include "data/settle.h"
#include "datasets/class_tree.h"
#include "datasets/cloud_samples.h"
#include "formats/tables/table.h"
#include "formats/tmva/tmva.h"
#include "train/settings.h"

#include <string.h>

/* What is known while a network is being resolved. */
typedef struct resolution {
    lace_job *job;
    json_t *network;
    const char *name;
    lace_source *source;
    lace_encoder *encoder;
    lace_names classes;
    json_t *parents, *inner_names;
    lace_data_facts facts;
    lace_model *model;
} resolution;

/* The "parents" of classes that all hang from the root. */
static lace_status flat_parents(int32_t classes, json_t **parents) {
    LACE_TRY(lace_json_made(*parents = json_array()));
    for (int32_t node = 0; node <= classes; node++)
        LACE_TRY(lace_json_append(*parents, json_integer(node < classes ? classes : -1)));
    return LACE_OK;
}

static lace_status sketch(const json_t *network, lace_data_facts facts, lace_model **model) {
    const json_t *classes = json_object_get(network, "classes");
    const json_t *channels = json_object_get(network, "channels");
    if (json_array_size(classes)) facts.outputs = (int32_t)json_array_size(classes);
    if (channels) facts.channels = 0;
    if (!channels && !facts.channels) facts.channels = 1;
    const json_t *weights = json_object_get(json_object_get(network, "train"), "class_weights");
    if (!facts.outputs) facts.outputs = LACE_MAX((int32_t)json_array_size(weights), 2);
    json_t *parents = NULL;
    lace_status status = flat_parents(facts.outputs, &parents);
    facts.parents = parents;
    if (status == LACE_OK) status = lace_model_outline(network, &facts, model);
    json_decref(parents);
    return status;
}

lace_status lace_blueprint_sketch(const lace_blueprint *blueprint, int32_t channels,
                                  int32_t outputs, lace_model **model) {
    const lace_data_facts facts = {.channels = channels, .outputs = outputs};
    LACE_TRY_IN(sketch(blueprint->network, facts, model), "%s", blueprint->name);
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

static lace_status gather_classes(resolution *work) {
    const json_t *given = json_object_get(work->network, "classes");
    const lace_names *found =
        work->encoder->classes.count ? &work->encoder->classes : &work->source->classes;
    const size_t count = given ? json_array_size(given) : (size_t)found->count;
    for (size_t i = 0; i < count; i++) {
        const char *name = given ? json_string_value(json_array_get(given, i)) : found->items[i];
        if (name) LACE_TRY(lace_names_add(&work->classes, name, strlen(name), NULL));
    }
    return LACE_OK;
}

/* Looks at the last layer that is not a bare activation. */
static bool ends_in_tree(const lace_model *model) {
    int32_t layer = lace_model_describe(model)->layer_count - 1;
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
        LACE_TRY(flat_parents(work->facts.outputs, &work->parents));
    }
    work->facts.parents = work->parents;
    return LACE_OK;
}

static lace_status resolve_outputs(resolution *work, const lace_model *sketched) {
    lace_train_settings settings;
    LACE_TRY_IN(lace_train_settings_read(sketched, &settings), "%s", work->name);
    if (settings.index_learning) {
        work->facts.outputs = (int32_t)LACE_MIN(work->source->count, INT32_MAX);
    } else if (work->source->labelling == LACE_TARGETS_PER_SAMPLE) {
        work->facts.outputs = work->encoder->target_count;
    } else {
        LACE_TRY(gather_classes(work));
        const lace_layer_info last =
            lace_model_layer(sketched, lace_model_describe(sketched)->layer_count - 1);
        const bool binary = work->classes.count == 2 && !strcmp(last.activation, "sigmoid");
        work->facts.outputs = binary ? 1 : work->classes.count;
    }
    /* Unlabelled data can still be drawn or timed. */
    if (work->facts.outputs == 0) work->facts.outputs = lace_model_describe(sketched)->outputs;
    return ends_in_tree(sketched) ? resolve_tree(work) : LACE_OK;
}

static bool are_numbers(const lace_names *names) {
    int64_t number = 0;
    for (int32_t i = 0; i < names->count; i++)
        if (!lace_span_integer(lace_span_of(names->items[i]), &number)) return false;
    return true;
}

/* Saves the classes' names in the model, if they are one for each output. */
static lace_status name_classes(resolution *work) {
    const int32_t outputs = lace_model_describe(work->model)->outputs;
    if (!work->classes.count || json_object_get(work->network, "classes")) return LACE_OK;
    if (work->classes.count != lace_class_count(outputs)) {
        if (are_numbers(&work->classes)) return LACE_OK;
        return LACE_FAIL(LACE_ERROR_DATA,
                         "has %d outputs, but %s has %d classes; leave \"channels\" out of the "
                         "last layer to take it from the data",
                         outputs, work->source->path, work->classes.count);
    }
    json_t *names = NULL;
    LACE_TRY(lace_put_array(work->network, "classes", &names));
    for (int32_t i = 0; i < work->classes.count; i++)
        LACE_TRY(lace_json_append(names, lace_any_text(work->classes.items[i])));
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

lace_status lace_blueprint_resolve(lace_job *job, lace_blueprint *blueprint, const char *path,
                                   bool training, lace_dataset *dataset) {
    LACE_TRY(open_data(job, blueprint, path, training, dataset));
    const json_t *input = json_object_get(blueprint->network, "input");
    if (training && dataset->source->kind == LACE_RAW_SITES &&
        json_object_size(json_object_get(input, "augment")) > 0)
        lace_warn(&job->warnings, "ready-made sites skip the encoder, and so its \"augment\"");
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
    json_decref(work.parents);
    json_decref(work.inner_names);
    lace_model_free(work.model);
    return status;
}
