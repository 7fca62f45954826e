/* Writing a network's JSON call by call. */
#include "base/fields.h"
#include "base/required.h"
#include "lacenet/model.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

struct lace_builder {
    json_t *network;
    json_t *part; /* where the setters write */
    lace_status status;
    char message[LACE_MESSAGE_BYTES];
};

static void remember(lace_builder *builder, lace_status status, const char *key) {
    if (status == LACE_OK || builder->status != LACE_OK) return;
    builder->status = status;
    (void)snprintf(builder->message, sizeof builder->message, "\"%.60s\": %.900s", key ? key : "",
                   lace_last_error());
}

lace_status lace_builder_create(int32_t dims, int32_t channels, lace_builder **builder) {
    LACE_REQUIRE(builder);
    LACE_NEW(*builder, 1);
    (*builder)->network = (*builder)->part = json_pack("{s:i, s:i, s:i, s:[]}", "format", 1, "dims",
                                                       dims, "channels", channels, "layers");
    if ((*builder)->network) return LACE_OK;
    lace_free(*builder);
    *builder = NULL;
    return LACE_FAIL(LACE_ERROR_MEMORY, "out of memory");
}

static bool usable(const lace_builder *builder) { return builder && builder->status == LACE_OK; }

static void set(lace_builder *builder, const char *key, json_t *value) {
    if (!usable(builder))
        json_decref(value);
    else
        remember(builder, lace_json_set(builder->part, key, value), key);
}

void lace_builder_layer(lace_builder *builder, const char *type) {
    if (!usable(builder)) return;
    builder->part = json_pack("{s:s}", "type", type);
    remember(builder, lace_json_append(json_object_get(builder->network, "layers"), builder->part),
             "type");
}

void lace_builder_section(lace_builder *builder, const char *name) {
    if (!usable(builder)) return;
    builder->part = builder->network;
    if (!json_object_get(builder->network, name)) set(builder, name, json_object());
    builder->part = json_object_get(builder->network, name);
}

void lace_builder_number(lace_builder *builder, const char *key, double value) {
    const bool whole = value == floor(value) && fabs(value) <= INT32_MAX;
    set(builder, key, whole ? json_integer((json_int_t)value) : json_real(value));
}

void lace_builder_text(lace_builder *builder, const char *key, const char *value) {
    set(builder, key, json_string(value));
}

void lace_builder_json(lace_builder *builder, const char *key, const char *value) {
    if (!usable(builder)) return;
    json_t *parsed = NULL;
    remember(builder, lace_json_parse(value, value ? strlen(value) : 0, &parsed), key);
    set(builder, key, parsed);
}

lace_status lace_builder_finish(lace_builder *builder, uint64_t seed, lace_model **model) {
    if (model) *model = NULL;
    LACE_REQUIRE(builder);
    char *text = NULL;
    lace_status status = builder->status != LACE_OK
                             ? LACE_FAIL(builder->status, "%s", builder->message)
                             : lace_json_text(builder->network, false, &text);
    if (status == LACE_OK) status = lace_model_create(text, seed, model);
    lace_free(text);
    json_decref(builder->network);
    lace_free(builder);
    return status;
}
