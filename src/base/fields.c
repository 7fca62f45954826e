#include "base/fields.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { AXES = 4, LIST_BYTES = 512 };

static void add_to_list(char *list, const char *word) {
    const size_t used = strlen(list);
    (void)snprintf(list + used, LIST_BYTES - used, "%s%s", used ? ", " : "", word);
}

static lace_status refuse(const lace_field_spec *spec, const char *expected, const json_t *value) {
    char found[48] = "";
    if (json_is_string(value))
        (void)snprintf(found, sizeof found, "\"%.40s\"", json_string_value(value));
    else if (json_is_number(value))
        (void)snprintf(found, sizeof found, "%.10g", json_number_value(value));
    else if (json_is_array(value))
        (void)snprintf(found, sizeof found, "a list of %zu", json_array_size(value));
    else if (json_is_boolean(value))
        (void)snprintf(found, sizeof found, "%s", json_is_true(value) ? "true" : "false");
    else
        (void)snprintf(found, sizeof found, "%s", json_is_null(value) ? "null" : "an object");
    return LACE_FAIL(LACE_ERROR_DATA, "\"%s\" must be %s, not %s", spec->key, expected, found);
}

lace_status lace_field_number(const lace_field_spec *spec, const json_t *value, double *number) {
    *number = value ? json_number_value(value) : spec->fallback;
    const bool whole = spec->type != LACE_FIELD_REAL;
    const double low = whole ? fmax(spec->low, INT32_MIN) : spec->low;
    const double high = whole ? fmin(spec->high, INT32_MAX) : spec->high;
    if (!value || (json_is_number(value) && *number >= low && *number <= high &&
                   (!whole || *number == floor(*number))))
        return LACE_OK;
    char expected[LIST_BYTES];
    (void)snprintf(expected, sizeof expected, "a %snumber from %.10g to %.10g",
                   whole ? "whole " : "", low, high);
    return refuse(spec, expected, value);
}

lace_status lace_json_numbers(const json_t *list, const char *key, int count, double *numbers) {
    bool valid = !list || json_array_size(list) == (size_t)count;
    for (size_t i = 0; valid && i < json_array_size(list); i++) {
        valid = json_is_number(json_array_get(list, i));
        numbers[i] = json_number_value(json_array_get(list, i));
    }
    if (valid) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA, "\"%s\" must be a list of %d numbers", key, count);
}

static lace_status read_axes(const lace_field_spec *spec, const json_t *value, int dims,
                             int32_t *axes) {
    if (json_is_array(value) && json_array_size(value) != (size_t)dims) {
        char expected[LIST_BYTES];
        (void)snprintf(expected, sizeof expected, "a number or a list of %d, one per axis", dims);
        return refuse(spec, expected, value);
    }
    for (int axis = 0; axis < AXES; axis++) {
        const json_t *item = json_is_array(value) ? json_array_get(value, (size_t)axis) : value;
        double number = 0;
        LACE_TRY(lace_field_number(spec, axis < dims ? item : NULL, &number));
        axes[axis] = (int32_t)number;
    }
    return LACE_OK;
}

static lace_status read_choice(const lace_field_spec *spec, const json_t *value, int *choice) {
    *choice = (int)spec->fallback;
    if (!value) return LACE_OK;
    char expected[LIST_BYTES] = "", choices[LIST_BYTES] = "";
    for (int i = 0; spec->choices[i]; i++) {
        if (json_is_string(value) && strcmp(json_string_value(value), spec->choices[i]) == 0) {
            *choice = i;
            return LACE_OK;
        }
        add_to_list(choices, spec->choices[i]);
    }
    (void)snprintf(expected, sizeof expected, "one of %.500s", choices);
    return refuse(spec, expected, value);
}

static lace_status read_field(const lace_field_spec *spec, json_t *value, int dims, void *member) {
    double number = 0;
    switch (spec->type) {
    case LACE_FIELD_BOOL:
        *(bool *)member = value ? json_is_true(value) : spec->fallback != 0;
        return !value || json_is_boolean(value) ? LACE_OK : refuse(spec, "true or false", value);
    case LACE_FIELD_INT:
        LACE_TRY(lace_field_number(spec, value, &number));
        *(int32_t *)member = (int32_t)number;
        return LACE_OK;
    case LACE_FIELD_REAL: return lace_field_number(spec, value, member);
    case LACE_FIELD_AXES: return read_axes(spec, value, dims, member);
    case LACE_FIELD_CHOICE: return read_choice(spec, value, member);
    case LACE_FIELD_TEXT:
        *(const char **)member = json_string_value(value);
        return !value || json_is_string(value) ? LACE_OK : refuse(spec, "text", value);
    case LACE_FIELD_JSON: *(json_t **)member = value;
    }
    return LACE_OK;
}

static lace_status check_object(const json_t *object) {
    if (!object || json_is_object(object)) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA, "expected a JSON object, in braces");
}

lace_status lace_fields_read(const lace_field_spec *table, const json_t *object, int dims,
                             void *target) {
    LACE_TRY(check_object(object));
    for (const lace_field_spec *spec = table; spec && spec->key; spec++) {
        json_t *value = json_object_get(object, spec->key);
        if (!value && spec->required)
            return LACE_FAIL(LACE_ERROR_DATA, "\"%s\" is missing", spec->key);
        LACE_TRY(read_field(spec, value, dims, (char *)target + spec->offset));
    }
    return LACE_OK;
}

/* Also lists the keys passed, which are all of them if the answer is no. */
static bool has_key(const lace_field_spec *const *tables, int table_count, const char *key,
                    char *passed) {
    for (int table = 0; table < table_count; table++)
        for (const lace_field_spec *spec = tables[table]; spec && spec->key; spec++) {
            if (strcmp(spec->key, key) == 0) return true;
            add_to_list(passed, spec->key);
        }
    return false;
}

lace_status lace_fields_check_keys(const lace_field_spec *const *tables, int table_count,
                                   const json_t *object) {
    LACE_TRY(check_object(object));
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)object, key, value) {
        char known[LIST_BYTES] = "";
        if (!has_key(tables, table_count, key, known))
            return LACE_FAIL(LACE_ERROR_DATA, "unknown key \"%.60s\"; the keys here are %s", key,
                             known);
    }
    return LACE_OK;
}

lace_status lace_fields_parse(const lace_field_spec *table, const json_t *object, int dims,
                              void *target) {
    LACE_TRY(lace_fields_check_keys(&table, 1, object));
    return lace_fields_read(table, object, dims, target);
}
