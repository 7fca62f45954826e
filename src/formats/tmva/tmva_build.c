/* Making a model of a TMVA method: first its layers as JSON, then their tensors. */
#include "formats/tmva/tmva_method.h"
#include "train/settings.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { NAME_BYTES = 48 };

/* A scaling whose origin is further from zero than this many half-ranges subtracts it first, in a
 * layer of its own: one product and sum would lose the digits that tell the values apart. */
static const double far_origin = 8;
static const double default_momentum = 0.1;

typedef struct pending_tensor {
    char name[2 * NAME_BYTES];
    const float *values;
} pending_tensor;

typedef struct builder {
    const lace_tmva_method *method;
    json_t *layers;
    char name[NAME_BYTES]; /* of the last layer */
    bool flat;             /* the last layer gives a vector, whatever TMVA holds there */
    pending_tensor *tensors;
    int64_t tensor_count, tensor_capacity;
    lace_pool pool;
} builder;

/* Takes over `layer`, and names it for its role and position. */
static lace_status add(builder *b, const char *role, json_t *layer) {
    LACE_TRY(lace_json_append(b->layers, layer));
    snprintf(b->name, sizeof b->name, "%s%zu", role, json_array_size(b->layers));
    return lace_json_set(layer, "name", json_string(b->name));
}

static lace_status set_tensor(builder *b, const char *tensor, const float *values) {
    LACE_RESERVE(b->tensors, b->tensor_capacity, b->tensor_count + 1);
    pending_tensor *pending = &b->tensors[b->tensor_count++];
    snprintf(pending->name, sizeof pending->name, "%s.%s", b->name, tensor);
    pending->values = values;
    return LACE_OK;
}

/* Flattening and reshaping wait until a layer needs them, so that no pair of them cancels. */
static lace_status need_vector(builder *b) {
    if (b->flat) return LACE_OK;
    b->flat = true;
    return add(b, "flatten", json_pack("{ss}", "type", "flatten"));
}

static lace_status need_image(builder *b, lace_tmva_shape shape) {
    if (!b->flat) return LACE_OK;
    b->flat = false;
    return add(b, "reshape",
               json_pack("{ss si s[ii]}", "type", "reshape", "channels", shape.depth, "size",
                         shape.height, shape.width));
}

/* Adds a `scale` layer, whose tensors the caller fills. */
static lace_status add_scale(builder *b, int32_t count, float **weight, float **bias) {
    LACE_TRY(need_vector(b));
    LACE_TAKE(&b->pool, *weight, count);
    LACE_TAKE(&b->pool, *bias, count);
    LACE_TRY(add(b, "scale", json_pack("{ss}", "type", "scale")));
    LACE_TRY(set_tensor(b, "weight", *weight));
    return set_tensor(b, "bias", *bias);
}

static lace_status add_fixed_linear(builder *b, const char *role, int32_t channels,
                                    const float *weight) {
    LACE_TRY(need_vector(b));
    LACE_TRY(add(b, role,
                 json_pack("{ss si sb sb}", "type", "linear", "channels", channels, "bias", false,
                           "frozen", true)));
    return set_tensor(b, "weight", weight);
}

static bool scales_any(const lace_tmva_scaling *scalings, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        if (scalings[i].origin != 0 || scalings[i].factor != 1 || scalings[i].offset != 0)
            return true;
    return false;
}

static lace_status add_normalize(builder *b, const lace_tmva_scaling *scalings, int32_t count) {
    if (!scales_any(scalings, count)) return LACE_OK;
    bool shift_first = false;
    for (int32_t i = 0; i < count; i++)
        shift_first |= !(fabs(scalings[i].origin * scalings[i].factor) <= far_origin);
    float *weight, *bias;
    if (shift_first) {
        LACE_TRY(add_scale(b, count, &weight, &bias));
        for (int32_t i = 0; i < count; i++) weight[i] = 1, bias[i] = (float)-scalings[i].origin;
    }
    LACE_TRY(add_scale(b, count, &weight, &bias));
    for (int32_t i = 0; i < count; i++) {
        const lace_tmva_scaling *s = &scalings[i];
        weight[i] = (float)s->factor;
        bias[i] = (float)(shift_first ? s->offset : s->offset - s->origin * s->factor);
    }
    return LACE_OK;
}

static lace_status add_transforms(builder *b) {
    const int32_t count = lace_tmva_values(b->method->shape);
    for (int32_t i = 0; i < b->method->transform_count; i++) {
        const lace_tmva_transform *transform = &b->method->transforms[i];
        LACE_TRY(transform->matrix ? add_fixed_linear(b, "decorrelate", count, transform->matrix)
                                   : add_normalize(b, transform->scalings, count));
    }
    return LACE_OK;
}

/* Takes the outputs back to the targets' own units. */
static lace_status add_inverse_transforms(builder *b, int32_t targets) {
    for (int32_t t = b->method->transform_count - 1; t >= 0; t--) {
        const lace_tmva_scaling *s = b->method->transforms[t].scalings;
        if (!s) continue;
        s += lace_tmva_values(b->method->shape);
        if (!scales_any(s, targets)) continue;
        float *weight, *bias;
        LACE_TRY(add_scale(b, targets, &weight, &bias));
        for (int32_t i = 0; i < targets; i++) {
            weight[i] = (float)(1 / s[i].factor);
            bias[i] = (float)(s[i].origin - s[i].offset / s[i].factor);
        }
    }
    return LACE_OK;
}

static json_t *last_layer(const builder *b) {
    return json_array_get(b->layers, json_array_size(b->layers) - 1);
}

/* Finishes a convolution or dense layer. TMVA's [out, in, taps] becomes [taps, in, out]. */
static lace_status set_weights(builder *b, const lace_tmva_layer *layer) {
    if (layer->activation != LACE_TMVA_IDENTITY)
        LACE_TRY(lace_json_set(last_layer(b), "activation",
                               json_string(lace_tmva_activations[layer->activation].name)));
    if (layer->fixed) LACE_TRY(lace_json_set(last_layer(b), "frozen", json_true()));
    const float *from = layer->matrices[LACE_TMVA_WEIGHTS];
    if (!from) return LACE_OK;
    int64_t size[2];
    lace_tmva_matrix_size(layer, LACE_TMVA_WEIGHTS, size);
    const int64_t outs = layer->depth, ins = layer->in.depth, taps = size[1] / ins;
    float *weight;
    LACE_TAKE(&b->pool, weight, size[0] * size[1]);
    for (int64_t out = 0; out < outs; out++)
        for (int64_t in = 0; in < ins; in++)
            for (int64_t tap = 0; tap < taps; tap++)
                weight[(tap * ins + in) * outs + out] = *from++;
    LACE_TRY(set_tensor(b, "weight", weight));
    return set_tensor(b, "bias", layer->matrices[LACE_TMVA_BIASES]);
}

/* The Reader stores an image with the channel fastest and cuts that into `depth` equal runs, each
 * with its own figure. This gives every element, in flattened order, the figure of its run. */
static lace_status spread_over_bands(builder *b, lace_tmva_shape shape, const float **figures) {
    const int64_t pixels = shape.height * shape.width;
    float *spread;
    LACE_TAKE(&b->pool, spread, lace_tmva_values(shape));
    for (int64_t channel = 0; channel < shape.depth; channel++)
        for (int64_t pixel = 0; pixel < pixels; pixel++)
            spread[channel * pixels + pixel] = (*figures)[(pixel * shape.depth + channel) / pixels];
    *figures = spread;
    return LACE_OK;
}

static lace_status add_fixed_batch_norm(builder *b, const lace_tmva_layer *layer) {
    float *const *figures = layer->matrices;
    float *weight, *bias;
    LACE_TRY(add_scale(b, layer->in.depth, &weight, &bias));
    for (int32_t k = 0; k < layer->in.depth; k++) {
        const double mean = figures[LACE_TMVA_MEAN][k];
        weight[k] = (float)(figures[LACE_TMVA_GAMMA][k] /
                            sqrt(figures[LACE_TMVA_VARIANCE][k] + layer->epsilon));
        bias[k] = (float)(figures[LACE_TMVA_BETA][k] - (mean == 0 ? 0 : mean * weight[k]));
    }
    return LACE_OK;
}

/* One not yet trained is the true batch norm, by channel. */
static lace_status add_batch_norm(builder *b, const lace_tmva_layer *layer) {
    static const char *const tensors[] = {[LACE_TMVA_MEAN] = "running_mean",
                                          [LACE_TMVA_VARIANCE] = "running_var",
                                          [LACE_TMVA_GAMMA] = "weight",
                                          [LACE_TMVA_BETA] = "bias"};
    const bool trained = layer->matrices[LACE_TMVA_MEAN];
    if (layer->fixed && !layer->in.image) return add_fixed_batch_norm(b, layer);
    LACE_TRY(trained || !layer->in.image ? need_vector(b) : need_image(b, layer->in));
    const bool averages = layer->momentum < 0 || layer->momentum > 1;
    LACE_TRY(add(b, "norm",
                 json_pack("{ss sf sf}", "type", "batch_norm", "eps", layer->epsilon, "momentum",
                           averages ? default_momentum : 1 - layer->momentum)));
    for (int i = 0; trained && i < LACE_TMVA_MATRICES; i++) {
        const float *figures = layer->matrices[i];
        if (layer->in.image) LACE_TRY(spread_over_bands(b, layer->in, &figures));
        LACE_TRY(set_tensor(b, tensors[i], figures));
    }
    return LACE_OK;
}

static lace_status add_dropout(builder *b, const lace_tmva_layer *layer) {
    LACE_TRY(add(b, "dropout", json_pack("{ss sf}", "type", "dropout", "rate", layer->dropout)));
    const json_t *phases = json_object_get(b->method->train, "phases");
    for (size_t i = 0; layer->later_dropout && i < json_array_size(phases); i++) {
        json_t *phase = json_array_get(phases, i);
        if (!json_object_get(phase, "layers"))
            LACE_TRY(lace_json_set(phase, "layers", json_object()));
        LACE_TRY(lace_json_set(json_object_get(phase, "layers"), b->name,
                               json_pack("{sf}", "rate", layer->later_dropout[i])));
    }
    return LACE_OK;
}

static lace_status add_layer(builder *b, const lace_tmva_layer *layer) {
    if (layer->kind == LACE_TMVA_BATCH_NORM) return add_batch_norm(b, layer);
    if (layer->kind == LACE_TMVA_RESHAPE) return need_vector(b);
    LACE_TRY(layer->in.image ? need_image(b, layer->in) : need_vector(b));
    if (layer->dropout > 0 || layer->later_dropout) LACE_TRY(add_dropout(b, layer));
    const int32_t *kernel = layer->kernel, *stride = layer->stride, *padding = layer->padding;
    if (layer->kind == LACE_TMVA_POOL)
        return add(b, "pool",
                   json_pack("{ss s[ii] s[ii]}", "type", "max_pool", "kernel", kernel[0], kernel[1],
                             "stride", stride[0], stride[1]));
    if (layer->kind == LACE_TMVA_DENSE)
        LACE_TRY(add(b, "dense", json_pack("{ss si}", "type", "linear", "channels", layer->depth)));
    else
        LACE_TRY(add(b, "conv",
                     json_pack("{ss si s[ii] s[ii] s[ii]}", "type", "conv", "channels",
                               layer->depth, "kernel", kernel[0], kernel[1], "stride", stride[0],
                               stride[1], "padding", padding[0], padding[1])));
    return set_weights(b, layer);
}

static lace_status add_activation(builder *b, const char *name) {
    if (!last_layer(b) || json_object_get(last_layer(b), "activation"))
        LACE_TRY(add(b, "output", json_pack("{ss}", "type", "activation")));
    return lace_json_set(last_layer(b), "activation", json_string(name));
}

/* A binary classifier answers with its first output alone. */
static lace_status keep_first(builder *b, int32_t outputs) {
    if (outputs == 1) return LACE_OK;
    float *weight;
    LACE_TAKE(&b->pool, weight, outputs);
    for (int32_t i = 0; i < outputs; i++) weight[i] = i == 0;
    return add_fixed_linear(b, "first", 1, weight);
}

static lace_status add_output(builder *b) {
    const lace_tmva_method *method = b->method;
    const lace_tmva_shape top = lace_tmva_top(method);
    if (top.image)
        return LACE_FAIL(LACE_ERROR_DATA, "the network ends in an image, which must be flattened");
    const bool regression = method->task == LACE_TMVA_REGRESSION;
    const size_t named =
        json_array_size(regression ? json_object_get(method->input, "targets") : method->classes);
    if (method->task != LACE_TMVA_BINARY && named != (size_t)top.depth)
        return LACE_FAIL(LACE_ERROR_DATA, "the network has %d output(s), but there are %zu %s",
                         top.depth, named, regression ? "targets" : "classes");
    if (method->output == 'M') LACE_TRY(add_activation(b, "softmax"));
    if (method->task == LACE_TMVA_BINARY) LACE_TRY(keep_first(b, top.depth));
    if (method->output == 'S') LACE_TRY(add_activation(b, "sigmoid"));
    return regression ? add_inverse_transforms(b, top.depth) : LACE_OK;
}

static lace_status describe(builder *b, json_t *network) {
    const lace_tmva_method *method = b->method;
    if (json_object_size(method->input))
        LACE_TRY(lace_json_set(network, "input", json_incref(method->input)));
    if (json_array_size(method->classes))
        LACE_TRY(lace_json_set(network, "classes", json_incref(method->classes)));
    if (method->task == LACE_TMVA_BINARY)
        LACE_TRY(lace_json_set(network, "output", json_pack("{si}", "nan", -999)));
    LACE_TRY(lace_json_set(network, "train", json_incref(method->train)));
    LACE_TRY(add_transforms(b));
    for (int32_t i = 0; i < method->layer_count; i++) LACE_TRY(add_layer(b, &method->layers[i]));
    return add_output(b);
}

static void fill(const builder *b, uint64_t seed, lace_model *model) {
    if (b->tensor_count < lace_model_describe(model)->tensor_count)
        lace_model_initialize(model, seed);
    for (int64_t i = 0; i < b->tensor_count; i++) {
        const lace_tensor_info *tensor = lace_model_find_tensor(model, b->tensors[i].name);
        memcpy(lace_model_values(model) + tensor->offset, b->tensors[i].values,
               (size_t)tensor->count * sizeof(float));
    }
}

/* A model whose "train" section is out of range could be saved, but not opened again. */
static lace_status finish(const builder *b, uint64_t seed, lace_model **model) {
    const lace_status status = lace_train_settings_read(*model, &(lace_train_settings){0});
    if (status == LACE_OK) {
        fill(b, seed, *model);
    } else {
        lace_model_free(*model);
        *model = NULL;
    }
    return status;
}

lace_status lace_tmva_build(const lace_tmva_method *method, uint64_t seed, lace_model **model) {
    const lace_tmva_shape shape = method->shape;
    json_t *network = json_pack("{si si si s[ii] s[]}", "format", 1, "dims", 2, "channels",
                                shape.depth, "size", shape.height, shape.width, "layers");
    if (!network) return LACE_FAIL(LACE_ERROR_MEMORY, "out of memory for a network");
    builder b = {method, json_object_get(network, "layers"), .flat = !shape.image};
    lace_status status = describe(&b, network);
    if (status == LACE_OK) status = lace_model_build(network, NULL, model);
    if (status == LACE_OK) status = finish(&b, seed, model);
    json_decref(network);
    lace_free(b.tensors);
    lace_pool_free(&b.pool);
    return status;
}
