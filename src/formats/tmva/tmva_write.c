/* Writing a TMVA weights file. */
#include "base/file.h"
#include "formats/tmva/tmva_method.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { NAME_BYTES = 32 };

/* A list of variables, spectators or targets. */
typedef struct quantity_list {
    const char *key; /* in "input" */
    const char *element, *count_attribute, *item, *index_attribute;
    const char *stem; /* of the names made up where the model has none */
} quantity_list;

static const quantity_list variables = {"variables", "Variables", "NVar",
                                        "Variable",  "VarIndex",  "x"};
static const quantity_list spectators = {"spectators", "Spectators", "NSpec",
                                         "Spectator",  "SpecIndex",  "spectator"};
static const quantity_list targets = {"targets", "Targets",     "NTrgt",
                                      "Target",  "TargetIndex", "target"};

/* Where the index starts, if the name is that of an element of one of the model's arrays. */
static const char *array_index(const json_t *input, const char *name) {
    const json_t *arrays = json_object_get(input, "arrays");
    for (size_t i = 0; i < json_array_size(arrays); i++) {
        const char *array = json_string_value(json_array_get(arrays, i));
        if (array && strncmp(name, array, strlen(array)) == 0 && name[strlen(array)] == '[')
            return name + strlen(array);
    }
    return NULL;
}

static void write_quantity(const json_t *input, const char *name, lace_buffer *out) {
    const char *index = array_index(input, name);
    const char *alias = json_string_value(json_object_get(json_object_get(input, "aliases"), name));
    char *expression = lace_copy_text(name, index ? (size_t)(index - name) : strlen(name));
    if (!expression) {
        out->status = LACE_ERROR_MEMORY;
        return;
    }
    const char *label = alias ? alias : expression;
    lace_xml_write_attribute(out, "Expression", expression);
    lace_xml_write_attribute(out, "Label", label);
    lace_xml_write_attribute(out, "Title", index ? index : label);
    lace_xml_write_attribute(out, "Internal", index ? name : label);
    lace_buffer_print(out, " Unit=\"\" Type=\"%s\" Min=\"0\" Max=\"0\"/>\n", index ? "F[]" : "F");
    lace_free(expression);
}

/* Name `i` of a list, if the list is as long as it should be; else a name made up in `spare`. */
static const char *name_at(const json_t *names, int32_t count, int32_t i, const char *stem,
                           char spare[NAME_BYTES]) {
    const char *name = json_string_value(json_array_get(names, (size_t)i));
    if (name && json_array_size(names) == (size_t)count) return name;
    snprintf(spare, NAME_BYTES, "%s%d", stem, i);
    return spare;
}

static void write_quantities(const lace_tmva_method *method, const quantity_list *list,
                             int32_t count, lace_buffer *out) {
    const json_t *names = json_object_get(method->input, list->key);
    lace_buffer_print(out, "  <%s %s=\"%d\">\n", list->element, list->count_attribute, count);
    for (int32_t i = 0; i < count; i++) {
        char spare[NAME_BYTES];
        lace_buffer_print(out, "    <%s %s=\"%d\"", list->item, list->index_attribute, i);
        write_quantity(method->input, name_at(names, count, i, list->stem, spare), out);
    }
    lace_buffer_print(out, "  </%s>\n", list->element);
}

/* TMVA lists first the class that a binary output stands for. */
static void write_classes(const lace_tmva_method *method, int32_t outputs, lace_buffer *out) {
    const bool binary = method->task == LACE_TMVA_BINARY;
    const int32_t count = binary ? 2 : method->task == LACE_TMVA_MULTICLASS ? outputs : 1;
    lace_buffer_print(out, "  <Classes NClass=\"%d\">\n", count);
    for (int32_t i = 0; i < count; i++) {
        char spare[NAME_BYTES];
        const char *name = name_at(method->classes, count, binary ? 1 - i : i, "", spare);
        if (method->task == LACE_TMVA_REGRESSION) name = "Regression";
        lace_buffer_print(out, "    <Class");
        lace_xml_write_attribute(out, "Name", name);
        lace_buffer_print(out, " Index=\"%d\"/>\n", i);
    }
    lace_buffer_print(out, "  </Classes>\n");
}

static void write_heading(const lace_tmva_method *method, lace_buffer *out) {
    lace_buffer_print(out,
                      "<?xml version=\"1.0\"?>\n"
                      "<MethodSetup Method=\"DL::lacenet\">\n"
                      "  <GeneralInfo>\n"
                      "    <Info name=\"TMVA Release\" value=\"4.2.1 [262657]\"/>\n"
                      "    <Info name=\"ROOT Release\" value=\"6.40/00 [403456]\"/>\n"
                      "    <Info name=\"Creator\" value=\"lacenet %s\"/>\n"
                      "    <Info name=\"AnalysisType\" value=\"%s\"/>\n"
                      "  </GeneralInfo>\n"
                      "  <Options>\n"
                      "    <Option name=\"TrainingStrategy\" modified=\"Yes\">",
                      lace_version(), lace_tmva_task_names[method->task]);
    lace_tmva_write_strategy(method->train, out);
    lace_buffer_print(out, "</Option>\n");
    const double validation = json_number_value(json_object_get(method->train, "validation"));
    if (validation > 0)
        lace_buffer_print(out, "    <Option name=\"ValidationSize\" modified=\"Yes\">%g</Option>\n",
                          validation);
    if (json_is_true(json_object_get(method->input, "ignore_negative_weights")))
        lace_buffer_print(out, "    <Option name=\"IgnoreNegWeightsInTraining\" "
                               "modified=\"Yes\">True</Option>\n");
    lace_buffer_print(out, "  </Options>\n");
}

static lace_status write_matrix(const lace_tmva_layer *layer, int matrix, lace_buffer *out) {
    const char *name = lace_tmva_layer_types[layer->kind].matrices[matrix];
    int64_t size[2];
    lace_tmva_matrix_size(layer, matrix, size);
    lace_buffer_print(out, "      <%s Rows=\"%lld\" Columns=\"%lld\">", name, (long long)size[0],
                      (long long)size[1]);
    for (int64_t i = 0; i < size[0] * size[1]; i++) {
        const float value = layer->matrices[matrix][i];
        if (!isfinite(value))
            return LACE_FAIL(LACE_ERROR_DATA, "a weight is not finite, which ROOT would read as 0");
        lace_buffer_print(out, "%s%.9g", i ? " " : "", value);
    }
    lace_buffer_print(out, "</%s>\n", name);
    return LACE_OK;
}

static lace_status write_layer(lace_tmva_layer *layer, lace_buffer *out) {
    const lace_tmva_layer_type *type = &lace_tmva_layer_types[layer->kind];
    lace_buffer_print(out, "    <%s", type->element);
    for (const struct lace_tmva_attribute *at = type->attributes; at->name; at++)
        lace_buffer_print(out, " %s=\"%d\"", at->name, *lace_tmva_attribute_of(layer, at));
    if (layer->kind == LACE_TMVA_BATCH_NORM)
        lace_buffer_print(out, " Momentum=\"%.9g\" Epsilon=\"%.9g\"", layer->momentum,
                          layer->epsilon);
    if (layer->fixed) lace_buffer_print(out, " %s=\"1\"", lace_tmva_fixed_attribute);
    lace_buffer_print(out, ">\n");
    for (int i = 0; type->matrices[i]; i++) LACE_TRY(write_matrix(layer, i, out));
    lace_buffer_print(out, "    </%s>\n", type->element);
    return LACE_OK;
}

static bool train_says(const lace_tmva_method *method, const char *key, const char *value) {
    const char *text = json_string_value(json_object_get(method->train, key));
    return text && strcmp(text, value) == 0;
}

static void write_training(const lace_tmva_method *method, lace_buffer *out) {
    const bool squares = method->output == 'I' || train_says(method, "loss", "squared_error");
    const double l1 = json_number_value(json_object_get(method->train, "l1"));
    const double l2 = json_number_value(json_object_get(method->train, "l2"));
    char initialisation = lace_tmva_initialisations[0].letter;
    for (int i = 0; i < LACE_TMVA_INITIALISATIONS; i++)
        if (train_says(method, "init", lace_tmva_initialisations[i].name))
            initialisation = lace_tmva_initialisations[i].letter;
    lace_buffer_print(out,
                      " LossFunction=\"%c\" Initialization=\"%c\" Regularization=\"%d\""
                      " WeightDecay=\"%.9g\"",
                      squares                 ? 'R'
                      : method->output == 'M' ? 'S'
                                              : 'C',
                      initialisation, l2 > 0 ? 2 : l1 > 0, l2 > 0 ? l2 : l1);
}

static lace_status write_network(const lace_tmva_method *method, lace_buffer *out) {
    lace_tmva_shape in = method->shape;
    if (!in.image) in = (lace_tmva_shape){1, 1, in.depth};
    /* With a BatchDepth of 1 the Reader crashes on an image one row high. */
    lace_buffer_print(out,
                      "  <Weights NetDepth=\"%d\" InputDepth=\"%d\" InputHeight=\"%d\""
                      " InputWidth=\"%d\" BatchSize=\"1\" BatchDepth=\"2\" BatchHeight=\"%d\""
                      " BatchWidth=\"%d\" OutputFunction=\"%c\"",
                      method->layer_count, in.depth, in.height, in.width, in.depth,
                      in.height * in.width, method->output);
    write_training(method, out);
    lace_buffer_print(out, ">\n");
    for (int32_t i = 0; i < method->layer_count; i++)
        LACE_TRY(write_layer(&method->layers[i], out));
    lace_buffer_print(out, "  </Weights>\n");
    return LACE_OK;
}

static lace_status write_method(const lace_tmva_method *method, lace_buffer *out) {
    const int32_t outputs = lace_tmva_top(method).depth;
    write_heading(method, out);
    write_quantities(method, &variables, lace_tmva_values(method->shape), out);
    write_quantities(method, &spectators,
                     (int32_t)json_array_size(json_object_get(method->input, spectators.key)), out);
    write_classes(method, outputs, out);
    if (method->task == LACE_TMVA_REGRESSION) write_quantities(method, &targets, outputs, out);
    lace_buffer_print(out, "  <Transformations NTransformations=\"0\"/>\n  <MVAPdfs/>\n");
    LACE_TRY(write_network(method, out));
    lace_buffer_print(out, "</MethodSetup>\n");
    return out->status;
}

lace_status lace_tmva_write(const lace_model *model, const char *path) {
    lace_tmva_method method = {0};
    lace_buffer text = {0};
    lace_status status = lace_tmva_export(model, &method);
    if (status == LACE_OK) status = write_method(&method, &text);
    if (status == LACE_OK)
        status = lace_file_write(path, text.data, (size_t)text.size);
    else
        lace_error_prefix("%s", path);
    lace_buffer_free(&text);
    lace_tmva_method_free(&method);
    return status;
}
