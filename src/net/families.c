/* The classic networks of Graham's papers, from their depth and width. */
#include "net/graph.h"

typedef enum kind { DEEPCNET, DEEPCNIN, FMP } kind;

typedef struct family {
    kind kind;
    int32_t depth, width, pool;
    double dropout, ratio;
    const char *activation;
    int32_t top_width;
} family;

static const char *const kinds[] = {"deepcnet", "deepcnin", "fmp", NULL};

#define AT(member) offsetof(family, member)

static const lace_field_spec fields[] = {
    {"family", LACE_FIELD_CHOICE, AT(kind), .choices = kinds},
    {"depth", LACE_FIELD_INT, AT(depth), 0, 1, 100, .required = true},
    {"width", LACE_FIELD_INT, AT(width), 0, 1, 1 << 20, .required = true},
    {"activation", LACE_FIELD_TEXT, AT(activation)},
    {"dropout", LACE_FIELD_REAL, AT(dropout), 0, 0, 0.999},
    {"pool", LACE_FIELD_INT, AT(pool), 3, 2, 8},
    {"ratio", LACE_FIELD_REAL, AT(ratio), M_SQRT2, 1, 4},
    {0},
};

/* A convolution, or with kernel 0 a linear layer, `level` widths wide. Dropout keeps no more
 * channels in any layer than it does in the widest, so the narrow ones have none. */
static lace_status add_filter(const family *net, json_t *layers, int32_t kernel, int32_t level) {
    const int32_t channels = level * net->width;
    const double dropout = 1 - (1 - net->dropout) * net->top_width / channels;
    json_t *layer = json_pack("{s:s, s:i, s:s}", "type", kernel ? "conv" : "linear", "channels",
                              channels, "activation", net->activation);
    LACE_TRY(lace_json_append(layers, layer));
    if (kernel) LACE_TRY(lace_json_set(layer, "kernel", json_integer(kernel)));
    return dropout > 0 ? lace_json_set(layer, "dropout", json_real(dropout)) : LACE_OK;
}

static lace_status add_pool(const family *net, json_t *layers) {
    return lace_json_append(
        layers,
        net->kind == FMP
            ? json_pack("{s:s, s:f}", "type", "fractional_max_pool", "ratio", net->ratio)
            : json_pack("{s:s, s:i, s:i}", "type", "max_pool", "kernel", net->pool, "stride", 2));
}

lace_status lace_family_expand(const json_t *entry, json_t *layers) {
    family net = {0};
    LACE_TRY(lace_fields_parse(fields, entry, 1, &net));
    if (!net.activation) net.activation = "very_leaky_relu";
    const int32_t top_level = net.depth + (net.kind == FMP ? 2 : 1);
    net.top_width = top_level * net.width;

    LACE_TRY(add_filter(&net, layers, net.kind == DEEPCNET ? 3 : 2, 1));
    for (int32_t level = 1; level <= net.depth; level++) {
        LACE_TRY(add_pool(&net, layers));
        if (net.kind == DEEPCNIN) LACE_TRY(add_filter(&net, layers, 0, level));
        LACE_TRY(add_filter(&net, layers, 2, level + 1));
    }
    return net.kind == DEEPCNET ? LACE_OK : add_filter(&net, layers, 0, top_level);
}
