#include "formats/clouds/las/extra_bytes.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { DESCRIPTION_BYTES = 192, NAME_BYTES = 32 };
enum { TYPE = 2, OPTIONS = 3, NAME = 4, NO_DATA = 40, SCALE = 112, OFFSET = 136, REMARK = 160 };
enum { HAS_NO_DATA = 1 << 0, HAS_SCALE = 1 << 3, HAS_OFFSET = 1 << 4 };
/* Types 1 to 10 are single numbers, and the next are arrays of those. */
enum { PLAIN_BYTES = 0, FLOAT32 = 9, SCALAR_TYPES = 10 };

lace_status lace_extra_fields_read(lace_las_file *file, lace_buffer *descriptions) {
    return lace_las_read_record(file, lace_las_find(file, "LASF_Spec", LACE_VLR_EXTRA_BYTES),
                                descriptions);
}

static void read_description(const char *description, lace_extra_field *field) {
    const int code = (uint8_t)description[TYPE], options = (uint8_t)description[OPTIONS];
    field->bytes = options;
    if (code == PLAIN_BYTES) return;
    const int scalar = (code - 1) % SCALAR_TYPES + 1;
    field->type = scalar >= FLOAT32
                      ? (lace_scalar_type){LACE_SCALAR_FLOAT, 4 << (scalar - FLOAT32)}
                      : (lace_scalar_type){scalar % 2 ? LACE_SCALAR_UNSIGNED : LACE_SCALAR_SIGNED,
                                           1 << (scalar - 1) / 2};
    field->bytes = field->type.bytes * (1 + (code - 1) / SCALAR_TYPES);
    const char *name = description + NAME;
    if (code == scalar) field->name = (lace_span){name, name + strnlen(name, NAME_BYTES)};
    if (options & HAS_NO_DATA)
        field->no_data =
            lace_scalar_read((lace_scalar_type){field->type.kind, 8}, description + NO_DATA);
    if (options & HAS_SCALE) field->scale = lace_read_real(description + SCALE, 8);
    if (options & HAS_OFFSET) field->offset = lace_read_real(description + OFFSET, 8);
}

bool lace_extra_field_next(const lace_las_layout *layout, lace_span descriptions,
                           lace_extra_field *field) {
    const int64_t start = (int64_t)field->number * DESCRIPTION_BYTES;
    if (start + DESCRIPTION_BYTES > descriptions.end - descriptions.begin) return false;
    lace_extra_field next = {field->number + 1,
                             field->number ? field->at + field->bytes : layout->format->bytes,
                             .scale = 1, .no_data = NAN};
    read_description(descriptions.begin + start, &next);
    if (next.at + next.bytes > layout->record_bytes) return false;
    *field = next;
    return true;
}

static void describe(char *description, int type, int options, const char *name) {
    memset(description, 0, DESCRIPTION_BYTES);
    description[TYPE] = (char)type;
    description[OPTIONS] = (char)options;
    snprintf(description + NAME, NAME_BYTES, "%s", name);
    if (type == FLOAT32)
        snprintf(description + REMARK, NAME_BYTES, "Probability of the best class");
}

/* Bytes that nothing describes get a description, as a field's place is the sum of those before. */
static void describe_gap(int32_t at, int32_t end, lace_buffer *descriptions) {
    enum { MOST_BYTES = 7 }; /* some readers take the higher bits of the count for options */
    for (; at < end; at += MOST_BYTES) {
        char description[DESCRIPTION_BYTES], name[NAME_BYTES];
        snprintf(name, sizeof name, "byte_%d", at);
        describe(description, PLAIN_BYTES, LACE_MIN(end - at, MOST_BYTES), name);
        lace_buffer_append(descriptions, description, sizeof description);
    }
}

lace_status lace_extra_confidence(lace_las_layout *layout, lace_buffer *descriptions, int32_t *at) {
    const char *name = "confidence";
    lace_extra_field field = {.at = layout->format->bytes};
    while (lace_extra_field_next(layout, lace_buffer_span(descriptions), &field)) {
        if (!lace_span_is(field.name, name)) continue;
        if (field.type.kind == LACE_SCALAR_FLOAT && field.bytes == sizeof(float)) {
            describe(descriptions->data + (int64_t)(field.number - 1) * DESCRIPTION_BYTES, FLOAT32,
                     0, name);
            *at = field.at;
            return LACE_OK;
        }
        name = "lacenet_confidence";
    }
    char description[DESCRIPTION_BYTES];
    descriptions->size = (int64_t)field.number * DESCRIPTION_BYTES;
    describe_gap(field.at + field.bytes, layout->record_bytes, descriptions);
    describe(description, FLOAT32, 0, name);
    lace_buffer_append(descriptions, description, sizeof description);
    *at = layout->record_bytes;
    layout->record_bytes += sizeof(float);
    if (layout->record_bytes > UINT16_MAX || descriptions->size > UINT16_MAX)
        return LACE_FAIL(LACE_ERROR_DATA, "its points have no room left for the confidence");
    return descriptions->status;
}
