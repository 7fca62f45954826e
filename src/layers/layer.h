/* What a kind of layer provides, and a layer of a resolved network.
 * To add a kind, write its file and add it to layers/list.c: see docs/architecture.md. */
#ifndef LACE_LAYERS_LAYER_H
#define LACE_LAYERS_LAYER_H

#include "base/fields.h"
#include "geometry/cache.h"
#include "geometry/window.h"
#include "layers/tape.h"

enum { LACE_MAX_CHANNELS = 1 << 28, LACE_MAX_PARAMETERS = 5 };

typedef struct lace_layer lace_layer;
typedef struct lace_layer_type lace_layer_type;

/* What is known of a layer's output before any batch is. */
typedef struct lace_form {
    lace_field field;
    int32_t channels;
    double spacing[LACE_MAX_DIMS]; /* between its sites, in input sites */
    double reach;                  /* how far a site's value looks, in input sites */
    bool points;                   /* it has a row for each of the batch's rows, not for sites */
    bool entries;                  /* or, with `points`, for each entry of an index */
    bool of_sites;                 /* even in a field of size 1, its rows are not samples */
} lace_form;

static inline bool lace_form_is_per_sample(const lace_form *form) {
    return !form->points && !form->of_sites && lace_field_volume(&form->field) == 1;
}

/* Whether both have sites, and equal coordinates mean the same place in both. */
bool lace_forms_share_grid(const lace_form *a, const lace_form *b);

typedef enum lace_parameter_role {
    LACE_PARAMETER_FILTER,  /* [..., in, out]: drawn at random, decayed, cut by batchwise dropout */
    LACE_PARAMETER_BIAS,    /* [out], added to a filter's output */
    LACE_PARAMETER_CHANNEL, /* [out], learnt */
    LACE_PARAMETER_OFFSETS, /* [nodes, in]: the offsets of a class tree */
    LACE_PARAMETER_INT8,    /* a quantised filter: the only one that is not float32 */
    LACE_PARAMETER_FIXED    /* never touched by the optimiser */
} lace_parameter_role;

typedef struct lace_parameter {
    const char *name;
    lace_parameter_role role;
    int32_t rank;
    int64_t shape[3];
    float initial;  /* of all its values, unless they are drawn */
    int64_t offset; /* in the flat arrays of weights and gradients */
    int32_t index;  /* among the model's tensors */
} lace_parameter;

/* What lets the net treat a layer well without knowing its kind. */
enum {
    LACE_TAKES_SUBSETS = 1 << 0,    /* works on just the channels that batchwise dropout kept */
    LACE_FUSES_ACTIVATION = 1 << 1, /* applies the epilogue's activation */
    LACE_FUSES_RESIDUAL = 1 << 2,   /* adds the epilogue's residual */
    LACE_FOLDS_NORM = 1 << 3,       /* in evaluation, folds in a norm and adds a residual */
    LACE_IS_SUM = 1 << 4,           /* adds its inputs */
    LACE_PASSES_SCALE = 1 << 5,     /* scaling its input scales its output alike */
    /* Its values would be the same if inactive sites were active and held the background: */
    LACE_IGNORES_ACTIVITY = 1 << 6,
    LACE_IGNORES_ACTIVITY_IN_EVALUATION = 1 << 7,
    LACE_FILLS_FIELD = 1 << 8,   /* all its output sites are active, whatever the input */
    LACE_IS_ACTIVATION = 1 << 9, /* does nothing but its activation */
    LACE_IS_INPUT = 1 << 10,     /* reads no layer: the batch has its values */
    LACE_TAKES_POINTS = 1 << 11, /* as every layer without a `place` does */
    /* Its last input only chooses its sites, by values that are known once the run reaches it. */
    LACE_CHOOSES_SITES = 1 << 12,
    LACE_UNITES_SITES = 1 << 13, /* its inputs are moved to the sites of them all */
    LACE_READS_PLACES = 1 << 14, /* it needs to know where in their sites the points lie */
    LACE_TAKES_INT8 = 1 << 15,   /* it may be `int8` */
    LACE_TAKES_BF16 = 1 << 16    /* it reads and writes matrices marked `bf16` */
};

struct lace_layer {
    const lace_layer_type *type; /* NULL for the network's input, which is layer 0 */
    const char *name;
    int32_t index;
    int32_t input_count;
    const lace_layer **inputs; /* even with none, the first is there: the network's input */
    lace_activation activation;
    bool frozen;
    bool int8; /* it computes as layers/quantized.h says, with the same bits on every device */
    float output_scale; /* its output is in eight bits, of which 1 stands for this; or 0 */
    bool non_negative;  /* its output always is */
    bool reads_full;    /* its inputs' sites do not depend on the batch's */
    /* The latest layer, itself included, whose choice of sites it depends on; else 0. The layers of
     * a segment are placed together. */
    int32_t segment;
    void *settings; /* the type's struct, filled by its field tables */

    /* `resolve` finds `form` equal to its first input's and `traits` and `format` its type's. */
    lace_form form;
    unsigned traits;
    int32_t format;
    lace_parameter parameters[LACE_MAX_PARAMETERS]; /* PReLU's slope comes last */
    int32_t parameter_count;
    const lace_layer *sites_from; /* a layer whose sites it takes without reading its values */
    /* Tables that kernels read, to release with lace_free. A run has a copy on its device. */
    void *constants;
    int64_t constant_bytes, constant_offset;

    /* For layers with a filter. The decays are negative where the "train" section decides. */
    double dropout, l1, l2;
    /* For the initial weights: kernel / stride of a filter, and the size of a pool. */
    double overlap, pooling;
};

/* What `resolve` may need besides its layer. */
typedef struct lace_resolving {
    bool ground, simplex;
    const lace_layer *layers; /* the network's, resolved up to this one */
    json_t *json;             /* the layer's, to receive what it takes from the data */
    int32_t data_outputs;     /* for the classifier, from the training data; else 0 */
    const json_t *data_parents;
} lace_resolving;

/* Where a layer's output lies in one batch. */
struct lace_placement {
    const lace_sites *sites;
    lace_subset channels;
    const lace_map *map;
    const lace_merge *index;         /* for a layer that carries rows from one kind to another */
    const lace_blend *blend;         /* for one that interpolates */
    const lace_sites *cells;         /* where the index leads, for one that comes back from there */
    const lace_layout *layout;       /* for one that takes each sample by itself */
    const lace_attention *attention; /* for one that attends: its order and patches */
    const int32_t *numbers;          /* for an `index`: its values, on the host */
    /* For each input, NULL or a map that first moves it to other sites. */
    const lace_map **moves;
    uint64_t key; /* for the layer's random draws */
};

typedef struct lace_planning {
    lace_geometry *geometry;
    const lace_placement *placements;  /* by layer index, filled up to this one */
    bool ground, training, evaluating; /* as in lace_run */
    /* The batch's rows, each as a sample of one site; and how they fall on the sites of `rows`.
     * Without a merge they are those sites. */
    const lace_sites *points, *rows;
    const lace_merge *merge;
    /* For layers that read places: the rows' coordinates, or their points and the voxel. */
    lace_view places;
    double voxel;
    const lace_tensor *choice; /* for a layer that chooses sites: its last input */
} lace_planning;

/* What follows a layer and is done by its kernel. */
typedef struct lace_epilogue {
    lace_tensor *residual;
    lace_activation activation;
    float scale;   /* that the result will be converted to, unless an `int8` layer gives it so */
    bool bf16;     /* the result is to be kept so */
    bool measured; /* all of the result goes to one batch norm, which needs its statistics */
} lace_epilogue;

struct lace_layer_type {
    const char *name;
    const lace_field_spec *fields[3]; /* tables of its keys, for a struct of `settings_bytes` */
    size_t settings_bytes;
    bool many_inputs; /* on one field; they are moved to the first one's sites if need be */
    unsigned traits;
    int32_t format; /* of the first network files that could hold it, if that is after 1 */

    /* Each may be NULL where the output is like the input, except `forward`. */

    /* For "size": "auto": the input that gives `out`. It stays unbounded if that says nothing. */
    lace_status (*input_field)(const lace_layer *layer, const lace_field *out, lace_field *in);
    /* Checks the input, and sets the output's form and the parameters. */
    lace_status (*resolve)(lace_layer *layer, const lace_resolving *resolving);
    /* Sets the output's sites, which start as the first input's, and asks for maps. */
    lace_status (*place)(const lace_layer *layer, const lace_planning *planning,
                         lace_placement *placement);
    /* For a layer with a filter: describes its weights as they now are, for packing. */
    lace_status (*filter)(const lace_layer *layer, const lace_run *run, lace_filter *filter);
    /* For a layer that in evaluation only scales and shifts each channel: by how much. */
    lace_norm_weights (*norm)(const lace_layer *layer, const lace_run *run);
    /* Computes the output, and puts its backward step on the tape. */
    lace_status (*forward)(const lace_layer *layer, lace_run *run, lace_tensor *const *inputs,
                           const lace_epilogue *epilogue, lace_tensor **output);
};

/* Fails, listing the kinds there are, if there is none of this name. */
lace_status lace_layer_type_find(const char *name, const lace_layer_type **type);

/* Adds a parameter of one value for each output channel. */
void lace_layer_add_vector(lace_layer *layer, const char *name, lace_parameter_role role,
                           float initial);
/* Gives it constants of `count` floats, all zero. */
lace_status lace_layer_add_zeros(lace_layer *layer, int32_t count);
/* A parameter's values, and in a backward step its gradient, on the run's device. */
float *lace_layer_weights(const lace_layer *layer, const lace_run *run, int32_t parameter);
float *lace_layer_gradients(const lace_layer *layer, const lace_run *run, int32_t parameter);
const void *lace_layer_constants(const lace_layer *layer, const lace_run *run);
/* Asks for the map that moves a tensor between site sets; NULL if they are the same. */
lace_status lace_plan_move(const lace_planning *planning, const lace_sites *from,
                           const lace_sites *to, int32_t channels, const lace_map **map);
/* Asks for the index that gives each row of one form the row of another that it lies in. */
lace_status lace_plan_index(const lace_planning *planning, const lace_form *fine,
                            const lace_sites *fine_sites, const lace_form *coarse,
                            const lace_sites *coarse_sites, bool grouped, const lace_merge **index);
/* Finds an earlier layer that a key names. */
lace_status lace_layer_find(const lace_layer *layer, const lace_resolving *resolving,
                            const char *key, const char *name, const lace_layer **found);
/* The `input_field` of a layer that says nothing of its input's size. */
lace_status lace_any_input_field(const lace_layer *layer, const lace_field *out, lace_field *in);
/* Finds the earlier layer that a key names as `sites_from`. It must have the form's grid. */
lace_status lace_layer_take_sites(lace_layer *layer, const lace_resolving *resolving,
                                  const char *key, const char *name);
/* The key "sites" of a layer that joins its inputs, for settings of one int; and what it asks. */
extern const lace_field_spec lace_joining_fields[];
void lace_layer_resolve_joining(lace_layer *layer);
/* Fails under a ground background, for a layer that no dense network has. */
lace_status lace_need_zero_background(const lace_resolving *resolving);
/* `uses`, and the backward ones too when training. */
unsigned lace_plan_uses(const lace_planning *planning, unsigned uses);

#endif
