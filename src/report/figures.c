#include "report/figures.h"

#include "base/encoding.h"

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
    lace_buffer utf8 = {0};
    lace_append_latin1(&utf8, lace_span_of(text));
    const bool converted = utf8.status == LACE_OK && (size_t)utf8.size > strlen(text);
    if (converted) value = json_string(utf8.data);
    lace_buffer_free(&utf8);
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
