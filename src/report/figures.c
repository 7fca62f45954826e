#include "report/figures.h"

#include "base/buffer.h"

#include <math.h>
#include <string.h>

json_t *lace_figure(double value) { return isfinite(value) ? json_real(value) : json_null(); }

double lace_figure_get(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

json_t *lace_any_text(const char *text) {
    json_t *value = json_string(text);
    if (value) return value;
    lace_buffer escaped = {0};
    for (; *text; text++)
        lace_buffer_print(&escaped, *text & 0x80 ? "\\x%02x" : "%c", (uint8_t)*text);
    if (escaped.status == LACE_OK) value = json_string(escaped.data);
    lace_buffer_free(&escaped);
    return value;
}

lace_status lace_put_figure(json_t *object, const char *key, double value) {
    return lace_json_set(object, key, lace_figure(value));
}

lace_status lace_put_count(json_t *object, const char *key, int64_t value) {
    return lace_json_set(object, key, json_integer(value));
}

lace_status lace_put_text(json_t *object, const char *key, const char *text) {
    return lace_json_set(object, key, lace_any_text(text));
}

lace_status lace_put_array(json_t *object, const char *key, json_t **array) {
    *array = json_array();
    return lace_json_set(object, key, *array);
}

lace_status lace_put_object(json_t *object, const char *key, json_t **member) {
    *member = json_object();
    return lace_json_set(object, key, *member);
}

lace_status lace_push_object(json_t *array, json_t **item) {
    *item = json_object();
    return lace_json_append(array, *item);
}

lace_status lace_json_made(const json_t *value) {
    return value ? LACE_OK : LACE_FAIL(LACE_ERROR_MEMORY, "out of memory");
}
