/* jansson with statuses, and numbers that do not depend on the locale. */
#include "base/fields.h"

#include "base/buffer.h"
#include "base/c_locale.h"
#include "base/text.h"

#include <stdio.h>

static lace_status no_memory(void) {
    return LACE_FAIL(LACE_ERROR_MEMORY, "cannot make a JSON value: out of memory, or text that "
                                        "is not UTF-8, or a number that is not finite");
}

lace_status lace_json_parse(const char *text, size_t length, json_t **value) {
    const lace_span body =
        lace_lines_of(text, (int64_t)length).rest; /* without a byte-order mark */
    json_error_t error;
    const locale_t callers = lace_use_c_locale();
    *value = json_loadb(body.begin ? body.begin : "", (size_t)(body.end - body.begin),
                        JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &error);
    uselocale(callers);
    if (*value) return LACE_OK;
    if (!error.text[0]) return LACE_FAIL(LACE_ERROR_MEMORY, "out of memory while reading JSON");
    return LACE_FAIL(LACE_ERROR_DATA, "line %d, column %d: not valid JSON: %s", error.line,
                     error.column, error.text);
}

/* jansson writes 0.1 as 0.10000000000000001, in one piece: use the fewest digits that read back
 * the same. Pieces of strings lie between pieces that are one quote. */
typedef struct dump {
    lace_buffer text;
    bool in_string;
} dump;

static int dump_piece(const char *piece, size_t length, void *context) {
    dump *out = context;
    const lace_span span = {piece, piece + length};
    double number = 0, shorter = 0;
    if (length == 1 && *piece == '"') out->in_string = !out->in_string;
    int64_t whole = 0;
    if (!out->in_string && !lace_span_integer(span, &whole) && lace_span_double(span, &number)) {
        for (int digits = 15; digits < 17; digits++) {
            char text[32];
            (void)snprintf(text, sizeof text, "%.*g", digits, number);
            if (lace_span_double(lace_span_of(text), &shorter) && shorter == number &&
                !lace_span_integer(lace_span_of(text), &whole)) {
                lace_buffer_print(&out->text, "%s", text);
                return 0;
            }
        }
    }
    lace_buffer_append(&out->text, piece, length);
    return 0;
}

lace_status lace_json_text(const json_t *value, bool indented, char **text) {
    dump out = {0};
    const size_t flags = JSON_ENCODE_ANY | (indented ? JSON_INDENT(2) : 0);
    const locale_t callers = lace_use_c_locale();
    const bool failed = json_dump_callback(value, dump_piece, &out, flags) != 0;
    uselocale(callers);
    const lace_status status = failed ? no_memory() : out.text.status;
    if (status != LACE_OK) lace_buffer_free(&out.text);
    *text = out.text.data;
    return status;
}

lace_status lace_json_set(json_t *object, const char *key, json_t *value) {
    return json_object_set_new(object, key, value) == 0 ? LACE_OK : no_memory();
}

lace_status lace_json_append(json_t *array, json_t *value) {
    return json_array_append_new(array, value) == 0 ? LACE_OK : no_memory();
}
