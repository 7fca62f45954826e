/* A model: a resolved network and its tensors in one flat array. */
#ifndef LACE_NET_MODEL_H
#define LACE_NET_MODEL_H

#include "backend/sites.h"
#include "base/fields.h"
#include "lacenet/session.h"

enum { LACE_MAX_RANK = 3 };

typedef struct lace_tensor_info {
    const char *name; /* "<layer>.<tensor>" */
    int32_t layer;
    int32_t rank;
    int64_t shape[LACE_MAX_RANK];
    int64_t count;
    int64_t offset; /* in lace_model_values */
} lace_tensor_info;

typedef struct lace_layer_info {
    const char *name, *type, *activation;
    lace_field field; /* of its output */
    int32_t channels;
    int64_t parameters;
    bool on_input_sites; /* it is on the input's grid, in a network that answers row by row */
} lace_layer_info;

typedef struct lace_model_info {
    lace_field field; /* of the input */
    int32_t channels;
    bool ground, simplex;
    int32_t outputs;
    bool per_sample; /* it ends in a field of size 1 */
    int32_t layer_count, tensor_count;
    int64_t value_count;
} lace_model_info;

/* What a network file may leave to the training data. Zero where unknown. */
typedef struct lace_data_facts {
    int32_t channels;      /* of the input */
    int32_t outputs;       /* for a last `linear` without "channels" */
    const json_t *parents; /* for a `tree_linear` without "parents" */
} lace_data_facts;

/* Writes out a network's families, blocks and repeats as plain layers, each with a name. */
lace_status lace_network_expand(const json_t *network, json_t **expanded);

/* Makes a model from a network, which it copies, expands and resolves. `facts` may be NULL.
 * The sections "input", "output", "train" and "classes" are kept for other rooms to read.
 * Weights are zero until lace_model_initialize, or the caller, sets them. */
lace_status lace_model_build(const json_t *network, const lace_data_facts *facts,
                             lace_model **model);
/* Its two halves, for checking the tensors' sizes before memory is set aside for them. */
lace_status lace_model_outline(const json_t *network, const lace_data_facts *facts,
                               lace_model **model);
lace_status lace_model_allocate(lace_model *model);
void lace_model_initialize(lace_model *model, uint64_t seed);
/* Adds an owner, for lace_model_free to remove. */
lace_model *lace_model_retain(const lace_model *model);

const json_t *lace_model_json(const lace_model *model);
const lace_model_info *lace_model_describe(const lace_model *model);
lace_layer_info lace_model_layer(const lace_model *model, int32_t layer);
/* The layer's position, or -1. */
int32_t lace_model_find_layer(const lace_model *model, const char *name);
const lace_tensor_info *lace_model_tensor_at(const lace_model *model, int32_t tensor);
/* NULL if there is none. */
const lace_tensor_info *lace_model_find_tensor(const lace_model *model, const char *name);
/* By its layer and the end of its name, such as "bias". NULL if there is none. */
const lace_tensor_info *lace_model_layer_tensor(const lace_model *model, int32_t layer,
                                                const char *kind);
/* Only a model's maker may write here, before anyone else sees it. */
float *lace_model_values(const lace_model *model);

/* Copies the tensors of the first `layers` layers, whose types and shapes must agree. */
lace_status lace_model_copy_layers(lace_model *model, const lace_model *source, int32_t layers);

/* How far, in input sites along any axis, an output row can depend on the input. False if a layer
 * looks at the whole sample. */
bool lace_model_reach(const lace_model *model, int64_t *reach);

#endif
