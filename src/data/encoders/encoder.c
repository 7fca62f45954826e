/* The list of encoders, and making one from a network's "input" section. */
#include "data/encoders/encoder.h"

#include "base/buffer.h"
#include "net/model.h"

#include <string.h>

extern const lace_encoder_type lace_sites_encoder;
extern const lace_encoder_type lace_table_encoder;
extern const lace_encoder_type lace_cloud_encoder, lace_voxel_encoder, lace_mesh_encoder;
extern const lace_encoder_type lace_strokes_encoder, lace_image_encoder, lace_frames_encoder;

/* The first of each kind is that kind's default. */
static const lace_encoder_type *const encoder_types[] = {
    &lace_sites_encoder, &lace_strokes_encoder, &lace_image_encoder, &lace_frames_encoder,
    &lace_table_encoder, &lace_cloud_encoder,   &lace_voxel_encoder, &lace_mesh_encoder,
};

enum { FIRST_REVISION = 1, LATEST_REVISION = 2 };

/* The keys that every encoder takes. These are read where they are used. */
static const lace_field_spec common_fields[] = {
    {"encoder", LACE_FIELD_TEXT}, {"channel_scale", LACE_FIELD_JSON}, {NULL}};
static const lace_field_spec revision_field[] = {{"revision", LACE_FIELD_INT,
                                                  offsetof(lace_encoder, revision), FIRST_REVISION,
                                                  FIRST_REVISION, LATEST_REVISION},
                                                 {NULL}};

const lace_encoder_type *lace_encoder_named(const json_t *input) {
    const char *name = json_string_value(json_object_get(input, "encoder"));
    if (!json_object_get(input, "encoder") && json_object_get(input, "variables"))
        return &lace_table_encoder;
    for (int i = 0; name && i < LACE_COUNT_OF(encoder_types); i++)
        if (strcmp(encoder_types[i]->name, name) == 0) return encoder_types[i];
    return NULL;
}

static lace_status fail_unnamed(void) {
    lace_buffer names = {0};
    for (int i = 0; i < LACE_COUNT_OF(encoder_types); i++)
        lace_buffer_print(&names, "%s%s", i ? ", " : "", encoder_types[i]->name);
    const bool listed = names.status == LACE_OK;
    if (listed) lace_error_set("input: \"encoder\" must be one of %s", names.data);
    lace_buffer_free(&names);
    return listed ? LACE_ERROR_DATA : LACE_ERROR_MEMORY;
}

lace_status lace_encoder_choose(const json_t *input, const lace_source *source,
                                const lace_encoder_type **type) {
    *type = lace_encoder_named(input);
    if (!*type && (!source || json_object_get(input, "encoder"))) return fail_unnamed();
    if (!source) return LACE_OK;
    if (source->kind == LACE_RAW_SITES) *type = &lace_sites_encoder;
    for (int i = 0; !*type && i < LACE_COUNT_OF(encoder_types); i++)
        if (encoder_types[i]->kind == source->kind) *type = encoder_types[i];
    if (!*type) return fail_unnamed();
    if (!lace_raw_kinds_agree((*type)->kind, source->kind))
        return LACE_FAIL(LACE_ERROR_DATA, "%s holds %s, but the network reads %s", source->path,
                         lace_raw_kind_name(source->kind), lace_raw_kind_name((*type)->kind));
    return LACE_OK;
}

lace_status lace_network_stamp(json_t *network, const lace_encoder_type *unnamed) {
    json_t *input = json_object_get(network, "input");
    const lace_encoder_type *named = lace_encoder_named(input), *type = named ? named : unnamed;
    if (!json_is_object(input) || !type || !type->revision || json_object_get(input, "revision"))
        return LACE_OK;
    if (type->needs_revision && !type->needs_revision(network)) return LACE_OK;
    return lace_json_set(input, "revision", json_integer(type->revision));
}

lace_status lace_encoder_refuse_key(const lace_encoder *encoder, const char *key,
                                    const char *unless) {
    if (encoder->model_channels || !json_object_get(encoder->input, key)) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA, "\"%s\" has no effect unless %s; leave it out", key, unless);
}

static lace_status read_settings(lace_encoder *encoder) {
    const json_t *input = encoder->input;
    const lace_encoder_type *named = lace_encoder_named(input);
    const lace_field_spec *tables[] = {common_fields, revision_field,
                                       (named ? named : encoder->type)->fields};
    if (input) LACE_TRY(lace_fields_check_keys(tables, LACE_COUNT_OF(tables), input));
    LACE_TRY(lace_fields_read(revision_field, input, 0, encoder));
    return lace_fields_read(encoder->type->fields, input, encoder->field.dims, encoder->settings);
}

static lace_status set_up(lace_encoder *encoder, const lace_source *source, lace_pool *scratch) {
    /* NOLINTNEXTLINE(*.NullDereference): a type was chosen */
    encoder->settings = lace_alloc((int64_t)encoder->type->settings_bytes, 1);
    if (!encoder->settings) return LACE_ERROR_MEMORY;
    LACE_TRY_IN(read_settings(encoder), "input");
    lace_raw example = {0};
    const bool has_example = source && source->count > 0;
    if (has_example) LACE_TRY(source->get(source, 0, scratch, &example));
    LACE_TRY_IN(encoder->type->configure(encoder, has_example ? &example : NULL), "input");
    return LACE_OK;
}

static lace_status create(lace_encoder outline, const lace_source *source, lace_encoder **encoder) {
    *encoder = NULL;
    LACE_TRY(lace_encoder_choose(outline.input, source, &outline.type));
    LACE_NEW(*encoder, 1);
    **encoder = outline;
    lace_pool scratch = {0};
    const lace_status status = set_up(*encoder, source, &scratch);
    lace_pool_free(&scratch);
    if (status != LACE_OK) {
        lace_encoder_free(*encoder);
        *encoder = NULL;
    }
    return status;
}

lace_status lace_encoder_create(const json_t *input, const lace_field *field, bool simplex,
                                const lace_source *source, lace_encoder **encoder) {
    return create((lace_encoder){.field = *field, .simplex = simplex, .input = input}, source,
                  encoder);
}

lace_status lace_encoder_for_model(const lace_model *model, const lace_source *source,
                                   lace_encoder **encoder) {
    const lace_model_info *info = lace_model_describe(model);
    return create((lace_encoder){.field = info->field,
                                 .simplex = info->simplex,
                                 .input = json_object_get(lace_model_json(model), "input"),
                                 .model_channels = info->channels},
                  source, encoder);
}

void lace_encoder_free(lace_encoder *encoder) {
    if (!encoder) return;
    if (encoder->settings && encoder->type->release) encoder->type->release(encoder);
    lace_names_free(&encoder->classes);
    lace_free(encoder->settings);
    lace_free(encoder);
}
