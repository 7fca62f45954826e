/* The inside of a model, for the code that builds and runs it. */
#ifndef LACE_NET_GRAPH_H
#define LACE_NET_GRAPH_H

#include "base/names.h"
#include "layers/layer.h"
#include "net/info.h"

#include <stdatomic.h>

enum { LACE_MAX_LAYERS = 10000 };

typedef enum lace_initialization {
    LACE_INIT_DEFAULT,
    LACE_INIT_GAUSS,
    LACE_INIT_UNIFORM,
    LACE_INIT_XAVIER,
    LACE_INIT_XAVIER_UNIFORM,
    LACE_INIT_IDENTITY,
    LACE_INIT_ZERO
} lace_initialization;

struct lace_model {
    atomic_int owners;
    json_t *json;
    char *text;
    lace_model_info info;
    lace_precision precision;
    lace_initialization initialization;
    double nan_output;  /* what prediction reports in place of NaN */
    json_t *node_names; /* of a class tree's inner nodes, or NULL */

    lace_layer *layers; /* the input, then the `info.layer_count` layers */
    lace_names layer_names, tensor_names;
    lace_tensor_info *tensors;
    lace_input_info *inputs;
    lace_output_info *outputs;
    lace_loss_info *losses;
    float *channel_scale; /* the factors on the first input's channels, or NULL */
    float *values;
    int64_t constant_bytes;
};

/* Fills in a model's info and layers from its JSON, which is expanded and its own to change. */
lace_status lace_model_resolve(lace_model *model, const lace_data_facts *facts);
/* Works the input's field back from an output of size 1. The layers must have been read. */
lace_status lace_model_auto_field(const lace_model *model, lace_field *field);
/* Appends the layers of a "family" entry to a list. */
lace_status lace_family_expand(const json_t *entry, json_t *layers);

const char *lace_activation_name(lace_activation activation);

static inline const lace_layer *lace_model_last(const lace_model *model) {
    return &model->layers[model->info.layer_count];
}

static inline const lace_layer *lace_output_layer(const lace_model *model, int32_t output) {
    return &model->layers[model->outputs[output].layer + 1];
}

/* Whether its rows stay as its layer made them, and are not carried to points or samples. */
static inline bool lace_output_is_by_site(const lace_output_info *output) {
    return output->rows == LACE_ROWS_SITES || output->rows == LACE_ROWS_BOXES;
}

/* Whether it has weights that training changes. */
static inline bool lace_layer_learns(const lace_layer *layer) {
    for (int32_t i = 0; !layer->frozen && i < layer->parameter_count; i++)
        if (layer->parameters[i].role != LACE_PARAMETER_FIXED) return true;
    return false;
}

/* How many of its inputs, from the first, it takes values from and passes gradients to. */
static inline int32_t lace_layer_value_inputs(const lace_layer *layer) {
    return layer->input_count - !!(layer->traits & LACE_CHOOSES_SITES);
}

/* Marks, by layer index, the layers whose values or sites those already marked depend on. */
static inline void lace_mark_needed(const lace_layer *last, bool training, bool *needed) {
    for (const lace_layer *layer = last; layer->index > 0; layer--) {
        if (!needed[layer->index]) continue;
        for (int32_t i = 0; i < layer->input_count; i++) needed[layer->inputs[i]->index] = true;
        if (layer->sites_from && (training || !(layer->traits & LACE_CHOOSES_SITES)))
            needed[layer->sites_from->index] = true;
    }
}

/* Marks, by layer index, the layers that the gradients of those already marked flow back to. */
static inline void lace_mark_gradient_flow(const lace_model *model, bool *marked) {
    for (const lace_layer *layer = lace_model_last(model); layer > model->layers; layer--)
        for (int32_t i = 0; marked[layer->index] && i < lace_layer_value_inputs(layer); i++)
            marked[layer->inputs[i]->index] = true;
}

static inline int64_t lace_parameter_count(const lace_parameter *parameter) {
    int64_t count = 1;
    for (int32_t axis = 0; axis < parameter->rank; axis++) count *= parameter->shape[axis];
    return count;
}

#endif
