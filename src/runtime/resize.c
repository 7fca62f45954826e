#include "runtime/resize.h"

#include "net/model.h"

#include <string.h>

/* The network itself for the first input, and for the others their layers. */
static json_t *entry_of(const lace_model *model, json_t *network, int32_t input) {
    if (input == 0) return network;
    return json_array_get(json_object_get(network, "layers"), (size_t)model->inputs[input].layer);
}

static bool differs(const lace_model *model, int32_t input, const int32_t *size) {
    const lace_field *field = &model->layers[model->inputs[input].layer + 1].form.field;
    return json_object_get(entry_of(model, model->json, input), "size") &&
           memcmp(field->size, size, (size_t)field->dims * sizeof *size) != 0;
}

static lace_status outline_with(const lace_model *model, const int32_t *sizes, json_t *network,
                                lace_model **resized) {
    for (int32_t input = 0; input < model->info.input_count; input++, sizes += LACE_MAX_DIMS) {
        if (!differs(model, input, sizes)) continue;
        json_t *size = json_array();
        LACE_TRY(lace_json_set(entry_of(model, network, input), "size", size));
        for (int axis = 0; axis < model->info.field.dims; axis++)
            LACE_TRY(lace_json_append(size, json_integer(sizes[axis])));
    }
    return lace_model_outline(network, NULL, resized);
}

static lace_status check_alike(const lace_model *model, const lace_model *resized) {
    for (int32_t i = 1; i <= model->info.layer_count; i++) {
        const lace_layer *a = &model->layers[i], *b = &resized->layers[i];
        if (a->form.channels != b->form.channels || a->constant_bytes != b->constant_bytes ||
            (a->constants && memcmp(a->constants, b->constants, (size_t)a->constant_bytes) != 0))
            return LACE_FAIL(LACE_ERROR_ARGUMENT, "layer \"%s\" needs the network's own size",
                             a->name);
    }
    return LACE_OK;
}

lace_status lace_model_resize(lace_model **model, const int32_t *sizes) {
    bool changes = false;
    for (int32_t input = 0; input < (*model)->info.input_count; input++)
        changes |= differs(*model, input, sizes + (ptrdiff_t)input * LACE_MAX_DIMS);
    if (!changes) return LACE_OK;
    json_t *network = json_deep_copy((*model)->json);
    if (!network) return LACE_FAIL(LACE_ERROR_MEMORY, "out of memory for a copy of the network");
    lace_model *resized = NULL;
    lace_status status = outline_with(*model, sizes, network, &resized);
    json_decref(network);
    if (status == LACE_OK) status = check_alike(*model, resized);
    lace_model_free(status == LACE_OK ? *model : resized);
    if (status == LACE_OK) *model = resized;
    return status;
}
