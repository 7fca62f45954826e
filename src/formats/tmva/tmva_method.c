/* TMVA's vocabulary, and its rules for the shapes of layers. */
#include "formats/tmva/tmva_method.h"

#include <math.h>

#define AT(member) offsetof(lace_tmva_layer, member)

const lace_tmva_layer_type lace_tmva_layer_types[LACE_TMVA_KINDS] = {
    [LACE_TMVA_CONV] = {"ConvLayer",
                        "CONV",
                        {{"Depth", AT(depth)},
                         {"FilterHeight", AT(kernel[0])},
                         {"FilterWidth", AT(kernel[1])},
                         {"StrideRows", AT(stride[0])},
                         {"StrideCols", AT(stride[1])},
                         {"PaddingHeight", AT(padding[0])},
                         {"PaddingWidth", AT(padding[1])},
                         {"ActivationFunction", AT(activation)}},
                        {"Weights", "Biases"}},
    [LACE_TMVA_POOL] = {"MaxPoolLayer",
                        "MAXPOOL",
                        {{"FilterHeight", AT(kernel[0])},
                         {"FilterWidth", AT(kernel[1])},
                         {"StrideRows", AT(stride[0])},
                         {"StrideCols", AT(stride[1])}}},
    [LACE_TMVA_RESHAPE] = {"ReshapeLayer",
                           "RESHAPE",
                           {{"Depth", AT(depth)},
                            {"Height", AT(size[0])},
                            {"Width", AT(size[1])},
                            {"Flattening", AT(flattening)}}},
    [LACE_TMVA_DENSE] = {"DenseLayer",
                         "DENSE",
                         {{"Width", AT(depth)}, {"ActivationFunction", AT(activation)}},
                         {"Weights", "Biases"}},
    [LACE_TMVA_BATCH_NORM] = {"BatchNormLayer",
                              "BNORM",
                              {{NULL}},
                              {"Training-mu", "Training-variance", "Gamma", "Beta"}},
};

const lace_tmva_choice lace_tmva_activations[LACE_TMVA_ACTIVATIONS] = {
    {"LINEAR", "identity"}, {"RELU", "relu"},         {"SIGMOID", "sigmoid"}, {"TANH", "tanh"},
    {"SYMMRELU", "abs"},    {"SOFTSIGN", "softsign"}, {"GAUSS", "gauss"},     {"FTANH", "tanh"}};

const lace_tmva_choice lace_tmva_initialisations[LACE_TMVA_INITIALISATIONS] = {
    {"XAVIER", "xavier", 'X'},     {"XAVIERUNIFORM", "xavier_uniform", 'F'},
    {"GAUSS", "gauss", 'G'},       {"UNIFORM", "uniform", 'U'},
    {"IDENTITY", "identity", 'I'}, {"ZERO", "zero", 'Z'}};

const char *const lace_tmva_task_names[LACE_TMVA_TASKS] = {"Classification", "Multiclass",
                                                           "Regression"};

const char lace_tmva_fixed_attribute[] = "LacenetFixed";

lace_status lace_tmva_method_begin(lace_tmva_method *method) {
    method->input = json_object();
    method->classes = json_array();
    method->train = json_object();
    if (method->input && method->classes && method->train) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_MEMORY, "out of memory for a network's description");
}

void lace_tmva_method_free(lace_tmva_method *method) {
    json_decref(method->input);
    json_decref(method->classes);
    json_decref(method->train);
    lace_free(method->layers);
    lace_pool_free(&method->pool);
}

lace_span lace_tmva_cut(lace_span *rest, char separator) {
    lace_span part = {rest->begin, rest->begin};
    while (part.end < rest->end && *part.end != separator) part.end++;
    rest->begin = part.end + (part.end < rest->end);
    return lace_span_trim(part);
}

int lace_tmva_find_word(const lace_tmva_choice *choices, int count, lace_span word) {
    for (int i = 0; i < count; i++)
        if (lace_span_is(word, choices[i].word)) return i;
    return -1;
}

int lace_tmva_find_name(lace_span word, const char *const *names, int count) {
    for (int i = 0; i < count; i++)
        if (lace_span_is(word, names[i])) return i;
    return -1;
}

int32_t *lace_tmva_attribute_of(lace_tmva_layer *layer,
                                const struct lace_tmva_attribute *attribute) {
    return (int32_t *)((char *)layer + attribute->offset);
}

int32_t lace_tmva_values(lace_tmva_shape shape) { return shape.depth * shape.height * shape.width; }

static lace_tmva_shape vector_of(int32_t length) { return (lace_tmva_shape){length, 1, 1, false}; }

lace_status lace_tmva_image(int64_t depth, int64_t height, int64_t width, lace_tmva_shape *shape) {
    int64_t values;
    if (!lace_multiply(depth, height, &values) || !lace_multiply(values, width, &values) ||
        values < 1 || values > INT32_MAX)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "a shape of %lld x %lld x %lld does not hold from 1 to %d values",
                         (long long)depth, (long long)height, (long long)width, INT32_MAX);
    *shape = (lace_tmva_shape){(int32_t)depth, (int32_t)height, (int32_t)width, true};
    return LACE_OK;
}

lace_tmva_shape lace_tmva_top(const lace_tmva_method *method) {
    return method->layer_count ? method->layers[method->layer_count - 1].out : method->shape;
}

static lace_status window_output(const lace_tmva_layer *layer, int axis, int64_t *size) {
    const int32_t in = axis == 0 ? layer->in.height : layer->in.width;
    const int32_t kernel = layer->kernel[axis], stride = layer->stride[axis];
    const int64_t travel = in + 2 * (int64_t)layer->padding[axis] - kernel;
    if (kernel < 1 || stride < 1 || travel < 0 || travel % stride != 0)
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED,
                         "TMVA needs windows that fit exactly, but a %s of %d has filter %d, "
                         "padding %d and stride %d",
                         axis == 0 ? "height" : "width", in, kernel, layer->padding[axis], stride);
    *size = travel / stride + 1;
    return LACE_OK;
}

static lace_status shape_window(lace_tmva_layer *layer) {
    if (!layer->in.image)
        return LACE_FAIL(LACE_ERROR_DATA, "it needs an image, but is given a vector of %d values",
                         layer->in.depth);
    int64_t height, width;
    LACE_TRY(window_output(layer, 0, &height));
    LACE_TRY(window_output(layer, 1, &width));
    const int32_t depth = layer->kind == LACE_TMVA_CONV ? layer->depth : layer->in.depth;
    lace_tmva_shape filter;
    LACE_TRY(lace_tmva_image(layer->in.depth, layer->kernel[0], layer->kernel[1], &filter));
    return lace_tmva_image(depth, height, width, &layer->out);
}

static lace_status shape_reshape(lace_tmva_layer *layer) {
    const int32_t values = lace_tmva_values(layer->in);
    if (layer->flattening) {
        layer->out = vector_of(values);
        return LACE_OK;
    }
    if (layer->in.image)
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED, "reshaping an image to an image is not supported: "
                                                 "ROOT scrambles the values; flatten it first");
    LACE_TRY(lace_tmva_image(layer->depth, layer->size[0], layer->size[1], &layer->out));
    if (lace_tmva_values(layer->out) == values) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA, "%d values do not make an image of %d x %d x %d", values,
                     layer->depth, layer->size[0], layer->size[1]);
}

static lace_status shape_dense(lace_tmva_layer *layer) {
    if (layer->in.image)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "it is given an image of %d x %d x %d, which must be flattened first",
                         layer->in.depth, layer->in.height, layer->in.width);
    if (layer->depth < 1) return LACE_FAIL(LACE_ERROR_DATA, "its width must be at least 1");
    layer->out = vector_of(layer->depth);
    return LACE_OK;
}

static lace_status shape_layer(lace_tmva_layer *layer) {
    if (layer->activation >= LACE_TMVA_ACTIVATIONS)
        return LACE_FAIL(LACE_ERROR_DATA, "unknown ActivationFunction %d: TMVA's are 0 to %d",
                         layer->activation, LACE_TMVA_ACTIVATIONS - 1);
    switch (layer->kind) {
    case LACE_TMVA_CONV:
    case LACE_TMVA_POOL: return shape_window(layer);
    case LACE_TMVA_RESHAPE: return shape_reshape(layer);
    case LACE_TMVA_DENSE: return shape_dense(layer);
    default: layer->out = layer->in; return LACE_OK;
    }
}

lace_status lace_tmva_add_layer(lace_tmva_method *method, const lace_tmva_layer *layer,
                                lace_tmva_layer **added) {
    if (method->layer_count == LACE_TMVA_MAX_LAYERS)
        return LACE_FAIL(LACE_ERROR_DATA, "more than %d layers", LACE_TMVA_MAX_LAYERS);
    const bool needs_image = layer->kind == LACE_TMVA_CONV || layer->kind == LACE_TMVA_POOL;
    lace_tmva_shape *input = &method->shape;
    if (method->layer_count == 0 && !needs_image && input->depth == 1 && input->height == 1)
        *input = vector_of(input->width);

    lace_tmva_layer shaped = *layer;
    shaped.in = lace_tmva_top(method);
    LACE_TRY(shape_layer(&shaped));
    LACE_RESERVE(method->layers, method->layer_capacity, method->layer_count + 1);
    *added = &method->layers[method->layer_count++];
    **added = shaped;
    return LACE_OK;
}

void lace_tmva_matrix_size(const lace_tmva_layer *layer, int matrix, int64_t size[2]) {
    const bool batch_norm = layer->kind == LACE_TMVA_BATCH_NORM;
    const int64_t taps = layer->kind == LACE_TMVA_CONV ? layer->kernel[0] * layer->kernel[1] : 1;
    size[0] = batch_norm ? 1 : layer->depth;
    size[1] = batch_norm || matrix == LACE_TMVA_WEIGHTS ? layer->in.depth * taps : 1;
}

static lace_status read_numbers(lace_span text, int64_t count, lace_pool *pool, float **values) {
    /* A number and its space take two bytes, so the text bounds what is allocated. */
    const int64_t room = LACE_MIN(count, (text.end - text.begin + 1) / 2);
    LACE_TAKE(pool, *values, room);
    int64_t found = 0;
    for (lace_span word; lace_span_word(&text, "", &word); found++) {
        double value;
        if (!lace_span_double(word, &value) || !isfinite((float)value))
            return LACE_FAIL(LACE_ERROR_DATA, "value %lld is \"%.*s\", not a finite number",
                             (long long)found + 1, LACE_SPAN_ARGS(word));
        if (found < room) (*values)[found] = (float)value;
    }
    if (found == count) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA, "the matrix is %s: it holds %lld numbers, not %lld",
                     found < count ? "truncated" : "too long", (long long)found, (long long)count);
}

lace_status lace_tmva_read_matrix(const lace_xml *element, const int64_t size[2], lace_pool *pool,
                                  float **values) {
    int32_t rows, columns;
    LACE_TRY(lace_xml_need_count(element, "Rows", &rows));
    LACE_TRY(lace_xml_need_count(element, "Columns", &columns));
    if (rows != size[0] || columns != size[1])
        return LACE_FAIL(LACE_ERROR_DATA,
                         "line %lld: <%s> has %d Rows and %d Columns, but should be %lld x %lld",
                         (long long)element->line, element->name, rows, columns, (long long)size[0],
                         (long long)size[1]);
    LACE_TRY_IN(read_numbers(lace_xml_text(element), size[0] * size[1], pool, values),
                "line %lld: <%s>", (long long)element->line, element->name);
    return LACE_OK;
}
