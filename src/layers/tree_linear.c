/* A linear layer whose weight for a class is the sum of the offsets on its path from the root. */
#include "layers/filtered.h"

enum { OFFSETS, BIAS };

typedef struct settings {
    json_t *parents;
    double decay;
    bool bias;
    int32_t nodes, leaves, levels;
} settings;

static const lace_field_spec fields[] = {
    {"parents", LACE_FIELD_JSON, offsetof(settings, parents)},
    {"decay", LACE_FIELD_REAL, offsetof(settings, decay), 0, 0, 1e9},
    {"bias", LACE_FIELD_BOOL, offsetof(settings, bias), true},
    {0},
};

/* The layer's constants are these arrays, each with room for nodes + 1 entries. The optimiser
 * looks for each node's share of the learning rate in the first. */
enum { SHARES, PARENTS, BY_DEPTH, LEVEL_FIRST, CHILD_FIRST, CHILDREN, ARRAY_COUNT };

static int32_t *array_at(const void *constants, const settings *tree, int array) {
    return (int32_t *)constants + (int64_t)array * (tree->nodes + 1);
}

static lace_status read_parents(const settings *tree, int32_t *parents, int32_t *root) {
    *root = -1;
    for (int32_t node = 0; node < tree->nodes; node++) {
        const json_t *entry = json_array_get(tree->parents, (size_t)node);
        const json_int_t parent = json_integer_value(entry);
        if (!json_is_integer(entry) || parent < -1 || parent >= tree->nodes)
            return LACE_FAIL(LACE_ERROR_DATA, "the parent of node %d must be -1 or a node below %d",
                             node, tree->nodes);
        if (parent < 0 && *root >= 0)
            return LACE_FAIL(LACE_ERROR_DATA, "nodes %d and %d are both roots", *root, node);
        if (parent < 0) *root = node;
        parents[node] = (int32_t)parent;
    }
    return *root >= 0 ? LACE_OK : LACE_FAIL(LACE_ERROR_DATA, "no node has the parent -1");
}

/* Lists each node's children by counting sort, and checks that the childless come first. */
static lace_status list_children(settings *tree, const int32_t *parents, int32_t *first,
                                 int32_t *children) {
    for (int32_t node = 0; node < tree->nodes; node++)
        if (parents[node] >= 0) first[parents[node]]++;
    for (int32_t node = 0; node < tree->nodes; node++) {
        if (!first[node] && node != tree->leaves++)
            return LACE_FAIL(LACE_ERROR_DATA,
                             "node %d is a leaf, but node %d is not; the leaves must come first",
                             node, tree->leaves - 1);
    }
    for (int32_t node = 1; node <= tree->nodes; node++) first[node] += first[node - 1];
    for (int32_t node = tree->nodes - 1; node >= 0; node--)
        if (parents[node] >= 0) children[--first[parents[node]]] = node;
    return LACE_OK;
}

/* Walks down from the root, a level at a time, and gives how many nodes it reached. */
static int32_t list_levels(settings *tree, void *constants, int32_t root) {
    const int32_t *first = array_at(constants, tree, CHILD_FIRST);
    const int32_t *children = array_at(constants, tree, CHILDREN);
    int32_t *by_depth = array_at(constants, tree, BY_DEPTH);
    int32_t *level_first = array_at(constants, tree, LEVEL_FIRST);
    int32_t listed = 1;
    by_depth[0] = root;
    for (int32_t at = 0; at < listed;) {
        const int32_t level_end = level_first[++tree->levels] = listed;
        for (; at < level_end; at++)
            for (int32_t c = first[by_depth[at]]; c < first[by_depth[at] + 1]; c++)
                by_depth[listed++] = children[c];
    }
    return listed;
}

static lace_status refuse_cycle(const settings *tree, const int32_t *parents,
                                const int32_t *by_depth, int32_t reached, float *marks) {
    for (int32_t at = 0; at < reached; at++) marks[by_depth[at]] = 1;
    int32_t node = 0;
    while (marks[node] != 0) node++;
    for (int32_t steps = 0; steps < tree->nodes; steps++) node = parents[node];
    return LACE_FAIL(LACE_ERROR_DATA, "there is a cycle through nodes %d and %d", node,
                     parents[node]);
}

static lace_status arrange(settings *tree, void *constants) {
    int32_t *parents = array_at(constants, tree, PARENTS), root = 0;
    const int32_t *by_depth = array_at(constants, tree, BY_DEPTH);
    float *shares = constants;
    LACE_TRY(read_parents(tree, parents, &root));
    LACE_TRY(list_children(tree, parents, array_at(constants, tree, CHILD_FIRST),
                           array_at(constants, tree, CHILDREN)));
    const int32_t reached = list_levels(tree, constants, root);
    if (reached < tree->nodes) return refuse_cycle(tree, parents, by_depth, reached, shares);
    for (int32_t at = tree->nodes - 1; at >= 0; at--) {
        const int32_t node = by_depth[at];
        const float leaves_under = node < tree->leaves ? 1 : shares[node];
        if (at > 0) shares[parents[node]] += leaves_under;
        shares[node] = 1 / leaves_under;
    }
    return LACE_OK;
}

static lace_status resolve(lace_layer *layer, const lace_resolving *resolving) {
    settings *tree = layer->settings;
    if (!tree->parents && resolving->data_parents) {
        tree->parents = json_deep_copy(resolving->data_parents);
        LACE_TRY(lace_json_set(resolving->json, "parents", tree->parents));
    }
    const size_t nodes = json_array_size(tree->parents);
    if (nodes < 1 || nodes > LACE_MAX_CHANNELS)
        return LACE_FAIL(LACE_ERROR_DATA, "\"parents\" must list each node's parent, or be left "
                                          "to training data that has a hierarchy");
    tree->nodes = (int32_t)nodes;
    layer->constant_bytes = ARRAY_COUNT * (int64_t)(nodes + 1) * (int64_t)sizeof(int32_t);
    layer->constants = lace_alloc(layer->constant_bytes, 1);
    if (!layer->constants) return LACE_ERROR_MEMORY;
    LACE_TRY_IN(arrange(tree, layer->constants), "\"parents\"");

    layer->parameters[layer->parameter_count++] =
        (lace_parameter){"weight", LACE_PARAMETER_OFFSETS, 2, {tree->nodes, layer->form.channels}};
    layer->form.channels = tree->leaves;
    layer->l2 = tree->decay / 2;
    if (tree->bias) lace_layer_add_vector(layer, "bias", LACE_PARAMETER_BIAS, 0);
    return LACE_OK;
}

static lace_tree_levels levels_of(const lace_layer *layer, const lace_run *run) {
    const settings *tree = layer->settings;
    const void *constants = lace_layer_constants(layer, run);
    return (lace_tree_levels){tree->nodes,
                              tree->leaves,
                              tree->levels,
                              array_at(constants, tree, PARENTS),
                              array_at(constants, tree, BY_DEPTH),
                              array_at(constants, tree, LEVEL_FIRST),
                              array_at(constants, tree, CHILD_FIRST),
                              array_at(constants, tree, CHILDREN)};
}

static lace_status sum_down(const lace_layer *layer, const lace_run *run, lace_filter *filter) {
    const settings *tree = layer->settings;
    const lace_tree_levels levels = levels_of(layer, run);
    float *weights = NULL;
    LACE_TAKE(run->weight_pool, weights, (int64_t)filter->in.total * tree->leaves);
    filter->weight = weights;
    filter->bias = tree->bias ? lace_layer_weights(layer, run, BIAS) : NULL;
    return run->device->backend->tree_down(run->device, &levels, filter->in.total,
                                           lace_layer_weights(layer, run, OFFSETS), weights);
}

static lace_status backward(lace_run *run, lace_step *step, lace_gradients *gradients) {
    lace_device *device = run->device;
    const lace_layer *layer = ((const lace_filter_step *)step->operands)->layer;
    const lace_tree_levels levels = levels_of(layer, run);
    const int32_t width = step->input->channels.count;
    LACE_TAKE(&device->memory, gradients->weight, (int64_t)width * levels.leaves);
    LACE_TRY(lace_filter_backward(run, step, gradients));
    LACE_TRY(device->backend->tree_up(device, &levels, width, gradients->weight,
                                      lace_layer_gradients(layer, run, OFFSETS)));
    lace_pool_give(&device->memory, gradients->weight);
    return LACE_OK;
}

static lace_status forward(const lace_layer *layer, lace_run *run, lace_tensor *const *inputs,
                           const lace_epilogue *epilogue, lace_tensor **output) {
    return lace_step_filter(layer, run, inputs[0], epilogue, false, backward, output);
}

const lace_layer_type lace_tree_linear_layer = {
    .name = "tree_linear",
    .fields = {fields},
    .settings_bytes = sizeof(settings),
    .traits = LACE_FUSES_ACTIVATION | LACE_FOLDS_NORM | LACE_IGNORES_ACTIVITY,
    .resolve = resolve,
    .filter = sum_down,
    .forward = forward,
};
