#include "datasets/sketch.h"

lace_status lace_flat_parents(int32_t classes, json_t **parents) {
    *parents = json_array();
    for (int32_t node = 0; node <= classes; node++)
        LACE_TRY(lace_json_append(*parents, json_integer(node < classes ? classes : -1)));
    return LACE_OK;
}

/* A loss's class weights tell how many classes its output has. */
static int32_t weighed_classes(const json_t *network, size_t output) {
    const json_t *outputs = json_object_get(network, "outputs"), *loss = NULL;
    const json_t *name = json_object_get(json_array_get(outputs, output), "name");
    size_t i = 0, count = 0;
    json_array_foreach(json_object_get(network, "losses"), i, loss) {
        if (!outputs || json_equal(name, json_object_get(loss, "output")))
            count = LACE_MAX(count, json_array_size(json_object_get(loss, "class_weights")));
    }
    return (int32_t)count;
}

lace_status lace_network_sketch(const json_t *network, lace_data_facts facts, lace_model **model) {
    const json_t *classes = json_object_get(network, "classes");
    const json_t *channels = json_object_get(network, "channels");
    const size_t outputs = LACE_MAX(json_array_size(json_object_get(network, "outputs")), 1);
    int32_t *guesses = NULL;
    LACE_NEW(guesses, (int64_t)outputs);
    for (size_t i = 0; i < outputs; i++) {
        guesses[i] = weighed_classes(network, i);
        if (!guesses[i]) guesses[i] = facts.outputs || i == 0 ? facts.outputs : 2;
    }
    facts.later_outputs = guesses;
    facts.outputs = json_array_size(classes) ? (int32_t)json_array_size(classes) : guesses[0];
    if (channels) facts.channels = 0;
    if (!channels && !facts.channels) facts.channels = 1;
    const json_t *weights = json_object_get(json_object_get(network, "train"), "class_weights");
    if (!facts.outputs) facts.outputs = LACE_MAX((int32_t)json_array_size(weights), 2);
    json_t *parents = NULL;
    lace_status status = lace_flat_parents(facts.outputs, &parents);
    facts.parents = parents;
    if (status == LACE_OK) status = lace_model_outline(network, &facts, model);
    json_decref(parents);
    lace_free(guesses);
    return status;
}
