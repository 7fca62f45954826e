#include "net/builder.h"

#include <stdio.h>

bool lace_builder_note(lace_builder *builder, const char *key, lace_status status) {
    if (!builder || builder->status != LACE_OK) return false;
    if (status == LACE_OK && !key) status = LACE_FAIL(LACE_ERROR_ARGUMENT, "a key or name is NULL");
    builder->status = status;
    if (status != LACE_OK)
        (void)snprintf(builder->message, sizeof builder->message, "\"%.60s\": %.900s",
                       key ? key : "", lace_last_error());
    return status == LACE_OK;
}

void lace_builder_set(lace_builder *builder, const char *key, json_t *value) {
    if (lace_builder_note(builder, key, LACE_OK))
        lace_builder_note(builder, key, lace_json_set(builder->part, key, value));
    else
        json_decref(value);
}

void lace_builder_begin_layer(lace_builder *builder, const char *type) {
    if (!lace_builder_note(builder, type, LACE_OK)) return;
    json_t *layers = json_object_get(builder->network, "layers");
    if (!json_is_array(layers)) {
        lace_builder_note(builder, "layers", LACE_FAIL(LACE_ERROR_ARGUMENT, "it is not a list"));
        return;
    }
    builder->part = json_pack("{s:s}", "type", type);
    lace_builder_note(builder, "type", lace_json_append(layers, builder->part));
}

void lace_builder_begin_section(lace_builder *builder, const char *name) {
    if (!lace_builder_note(builder, name, LACE_OK)) return;
    builder->part = builder->network;
    if (!json_object_get(builder->network, name)) lace_builder_set(builder, name, json_object());
    builder->part = json_object_get(builder->network, name);
    if (!json_is_object(builder->part))
        lace_builder_note(builder, name, LACE_FAIL(LACE_ERROR_ARGUMENT, "it is not a section"));
}
