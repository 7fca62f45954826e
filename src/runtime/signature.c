#include "runtime/signature.h"

#include "data/encoders/voxel_encoder.h"
#include "net/model.h"

#include <string.h>

lace_status lace_model_point_encoder(const lace_model *model, lace_encoder **encoder) {
    const json_t *input = json_object_get(lace_model_json(model), "input");
    const lace_encoder_type *named = lace_encoder_named(input);
    const bool sized = json_object_get(input, "voxel") || json_object_get(input, "extent");
    *encoder = NULL;
    if (named ? named->kind != LACE_RAW_CLOUD : !sized) return LACE_OK;
    /* A section that names no encoder is read by that of the data's kind. */
    const lace_source points = {.path = (char *)"the batch", .kind = LACE_RAW_CLOUD};
    const lace_status status = lace_encoder_for_model(model, &points, encoder);
    return named || status == LACE_ERROR_MEMORY ? status : LACE_OK;
}

int32_t lace_output_class_count(const lace_output_info *output) {
    return output->rows == LACE_ROWS_BOXES ? (int32_t)json_array_size(output->classes)
                                           : lace_class_count(output->channels);
}

void lace_output_class_ids(const lace_model *model, const lace_encoder *encoder, int32_t output,
                           int32_t *ids) {
    const lace_output_info *info = lace_model_output(model, output);
    const int32_t count = lace_output_class_count(info);
    const bool labels_cloud = encoder && lace_encodes_clouds(encoder) && output == 0 &&
                              info->rows != LACE_ROWS_SAMPLES && info->rows != LACE_ROWS_BOXES;
    for (int32_t i = 0; i < count; i++)
        ids[i] = labels_cloud ? lace_cloud_output_mark(encoder, info->classes, count, i).id : i;
}

typedef struct owned_signature {
    lace_signature signature; /* first, so that it leads here */
    lace_model *model;        /* which has the names */
    lace_encoder *encoder;
    lace_pool pool;
} owned_signature;

static lace_status list_classes(owned_signature *own, int32_t output, lace_port *port) {
    const lace_output_info *info = lace_model_output(own->model, output);
    const int32_t count = lace_output_class_count(info);
    const bool named = count && json_array_size(info->classes) == (size_t)count;
    if (!named && strcmp(info->activation, info->channels == 1 ? "sigmoid" : "softmax") != 0)
        return LACE_OK;
    int32_t *ids = NULL;
    const char **names = NULL;
    LACE_TAKE(&own->pool, ids, count);
    lace_output_class_ids(own->model, own->encoder, output, ids);
    if (named) LACE_TAKE(&own->pool, names, count);
    for (int32_t i = 0; named && i < count; i++)
        names[i] = json_string_value(json_array_get(info->classes, (size_t)i));
    port->class_count = count;
    port->class_ids = ids;
    port->class_names = names;
    return LACE_OK;
}

static int32_t list_attributes(const lace_encoder *encoder, lace_port *ports) {
    int32_t count = 0;
    ports[count++] = (lace_port){"xyz", LACE_ROWS_POINTS, 3};
    for (int32_t i = 0; !lace_encodes_clouds(encoder) && i < encoder->channels; i++) {
        const lace_voxel_feature *feature = &lace_voxel_features(encoder)[i];
        if (feature->axis < 0)
            ports[count++] = (lace_port){feature->name, LACE_ROWS_POINTS, 1, feature->has_default};
    }
    for (int i = 0; lace_encodes_clouds(encoder) && i < LACE_POINT_ATTRIBUTES; i++) {
        const lace_cloud_attribute attribute = lace_cloud_attribute_of(encoder, i);
        if (attribute.read)
            ports[count++] = (lace_port){attribute.name, LACE_ROWS_POINTS, attribute.columns,
                                         attribute.has_default};
    }
    return count;
}

static lace_status describe(owned_signature *own) {
    const lace_model_info *info = lace_model_describe(own->model);
    lace_port *inputs = NULL, *attributes = NULL, *outputs = NULL;
    const char **losses = NULL;
    LACE_TRY(lace_model_point_encoder(own->model, &own->encoder));
    LACE_TAKE(&own->pool, inputs, info->input_count);
    LACE_TAKE(&own->pool, attributes, 1 + LACE_POINT_ATTRIBUTES + LACE_MOST_VOXEL_FEATURES);
    LACE_TAKE(&own->pool, outputs, info->output_count);
    LACE_TAKE(&own->pool, losses, info->loss_count);
    for (int32_t i = 0; i < info->input_count; i++) {
        const lace_input_info *input = lace_model_input(own->model, i);
        inputs[i] = (lace_port){input->name, input->rows, input->channels};
    }
    for (int32_t i = 0; i < info->output_count; i++) {
        const lace_output_info *output = lace_model_output(own->model, i);
        outputs[i] = (lace_port){output->name, output->rows, output->channels};
        LACE_TRY(list_classes(own, i, &outputs[i]));
    }
    for (int32_t i = 0; i < info->loss_count; i++) losses[i] = lace_model_loss(own->model, i)->name;
    const json_t *input = json_object_get(lace_model_json(own->model), "input");
    own->signature = (lace_signature){
        .dims = info->field.dims,
        .voxel = own->encoder ? json_number_value(json_object_get(input, "voxel")) : 0,
        .input_count = info->input_count,
        .attribute_count = own->encoder ? list_attributes(own->encoder, attributes) : 0,
        .output_count = info->output_count,
        .loss_count = info->loss_count,
        .inputs = inputs,
        .attributes = attributes,
        .outputs = outputs,
        .losses = losses};
    return LACE_OK;
}

lace_status lace_signature_make(const lace_model *model, const lace_signature **signature) {
    owned_signature *own = NULL;
    LACE_NEW(own, 1);
    own->model = lace_model_retain(model);
    const lace_status status = describe(own);
    if (status == LACE_OK)
        *signature = &own->signature;
    else
        lace_signature_release(&own->signature);
    return status;
}

void lace_signature_release(const lace_signature *signature) {
    owned_signature *own = (owned_signature *)signature;
    lace_encoder_free(own->encoder);
    lace_model_free(own->model);
    lace_pool_free(&own->pool);
    lace_free(own);
}
