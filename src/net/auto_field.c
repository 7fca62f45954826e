/* "size": "auto". */
#include "net/graph.h"

/* Raises `field` to what a layer that reads it needs. */
static void require(lace_field *field, const lace_field *needed) {
    if (!needed->bounded) return;
    field->bounded = true;
    field->dims = needed->dims;
    for (int axis = 0; axis < needed->dims; axis++)
        field->size[axis] = LACE_MAX(field->size[axis], needed->size[axis]);
}

static lace_status work_back(const lace_model *model, lace_field *fields) {
    const int32_t dims = model->info.field.dims;
    const char *stopped_at = "";
    for (int32_t i = 0; i < model->info.output_count; i++)
        fields[model->outputs[i].layer + 1] = lace_field_point(dims);
    for (const lace_layer *layer = lace_model_last(model); layer > model->layers; layer--) {
        lace_field *out = &fields[layer->index];
        out->dims = dims;
        lace_field in = *out;
        if (layer->type->input_field)
            LACE_TRY_IN(layer->type->input_field(layer, out, &in), "layer \"%.80s\"", layer->name);
        if (out->bounded && !in.bounded) stopped_at = layer->name;
        for (int32_t i = 0; i < layer->input_count; i++)
            require(&fields[layer->inputs[i]->index], &in);
    }
    if (fields[0].bounded) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA, "layer \"%.80s\" must give the \"size\" of its input",
                     stopped_at);
}

lace_status lace_model_auto_field(const lace_model *model, lace_field *field) {
    lace_field *fields = NULL;
    LACE_NEW(fields, model->info.layer_count + 1);
    const lace_status status = work_back(model, fields);
    *field = fields[0];
    lace_free(fields);
    return status;
}
