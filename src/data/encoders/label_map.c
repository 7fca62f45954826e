#include "data/encoders/label_map.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { UNLISTED = -1, IGNORED = -2 };

typedef struct class_entry {
    const char *name, *color;
    json_t *ids;
} class_entry;

static const lace_field_spec entry_fields[] = {
    {"name", LACE_FIELD_TEXT, offsetof(class_entry, name), .required = true},
    {"ids", LACE_FIELD_JSON, offsetof(class_entry, ids), .required = true},
    {"color", LACE_FIELD_TEXT, offsetof(class_entry, color)},
    {NULL}};

lace_class_mark lace_class_mark_of(int32_t id) {
    static const double golden_angle = 2.399963, middle = 150, swing = 100;
    lace_class_mark mark = {id};
    for (int i = 0; i < 3; i++)
        mark.color[i] = (uint8_t)(middle + swing * cos(id * golden_angle - i * 2 * M_PI / 3));
    return mark;
}

static lace_status read_color(const char *text, uint8_t color[3]) {
    enum { DIGITS = 6 };
    if (text[0] != '#' || strlen(text) != 1 + DIGITS ||
        strspn(text + 1, "0123456789abcdefABCDEF") != DIGITS)
        return LACE_FAIL(LACE_ERROR_DATA, "\"color\" must be like \"#6496f5\", not \"%.20s\"",
                         text);
    const unsigned long bits = strtoul(text + 1, NULL, 16);
    for (int i = 0; i < 3; i++) color[2 - i] = (uint8_t)(bits >> (8 * i));
    return LACE_OK;
}

static lace_status read_ids(const char *key, const json_t *ids, int32_t place, lace_label_map *map,
                            const lace_names *classes) {
    bool valid = json_is_array(ids);
    for (size_t i = 0; valid && i < json_array_size(ids); i++) {
        const json_int_t id = json_integer_value(json_array_get(ids, i));
        valid = json_is_integer(json_array_get(ids, i)) && id >= 0 && id < LACE_ID_LIMIT;
        if (!valid) break;
        if (map->class_of_id[id] >= 0)
            return LACE_FAIL(LACE_ERROR_DATA, "id %d already belongs to \"%s\"", (int)id,
                             classes->items[map->class_of_id[id]]);
        map->class_of_id[id] = place;
    }
    if (valid) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA, "\"%s\" must be a list of whole numbers from 0 to %d", key,
                     LACE_ID_LIMIT - 1);
}

static lace_status read_class(const json_t *object, int32_t place, lace_label_map *map,
                              lace_names *classes) {
    class_entry entry;
    int32_t position;
    LACE_TRY(lace_fields_parse(entry_fields, object, 3, &entry));
    LACE_TRY(lace_names_add(classes, entry.name, strlen(entry.name), &position));
    if (position != place)
        return LACE_FAIL(LACE_ERROR_DATA, "the name \"%s\" is used twice", entry.name);
    LACE_TRY(read_ids("ids", entry.ids, place, map, classes));
    map->has_ids[place] = json_array_size(entry.ids) > 0;
    map->marks[place] = lace_class_mark_of(place);
    map->marks[place].id = (int32_t)json_integer_value(json_array_get(entry.ids, 0));
    return entry.color ? read_color(entry.color, map->marks[place].color) : LACE_OK;
}

/* Whether each class is named by its one id, as those found in training data are. */
static bool only_numbers(const json_t *labels, const lace_label_map *map,
                         const lace_names *classes) {
    for (int32_t place = 0; place < map->class_count; place++) {
        char number[sizeof "-2147483648"];
        (void)snprintf(number, sizeof number, "%d", map->marks[place].id);
        if (json_array_size(json_object_get(json_array_get(labels, (size_t)place), "ids")) != 1 ||
            strcmp(number, classes->items[place]) != 0)
            return false;
    }
    return true;
}

lace_status lace_label_map_read(const json_t *labels, const json_t *ignore, lace_label_map *map,
                                lace_names *classes) {
    if (!labels && !ignore) return LACE_OK;
    const size_t count = json_array_size(labels);
    if (labels && (count == 0 || count > LACE_ID_LIMIT))
        return LACE_FAIL(LACE_ERROR_DATA, "\"labels\" must be a list of classes, such as "
                                          "[{\"name\": \"ground\", \"ids\": [2, 8]}]");
    map->class_count = (int32_t)count;
    LACE_NEW(map->marks, map->class_count);
    LACE_NEW(map->has_ids, map->class_count);
    LACE_NEW(map->class_of_id, LACE_ID_LIMIT);
    memset(map->class_of_id, UNLISTED, LACE_ID_LIMIT * sizeof *map->class_of_id);
    for (int32_t place = 0; place < map->class_count; place++)
        LACE_TRY_IN(read_class(json_array_get(labels, (size_t)place), place, map, classes),
                    "labels[%d]", place);
    map->ignores_unlisted = !ignore && !only_numbers(labels, map, classes);
    return ignore ? read_ids("ignore", ignore, IGNORED, map, classes) : LACE_OK;
}

void lace_label_map_free(lace_label_map *map) {
    lace_free(map->class_of_id);
    lace_free(map->marks);
    lace_free(map->has_ids);
}

static int32_t class_of_id(const lace_label_map *map, int32_t id) {
    return map->class_of_id && id >= 0 && id < LACE_ID_LIMIT ? map->class_of_id[id] : UNLISTED;
}

bool lace_label_map_lists(const lace_label_map *map, int32_t id) {
    return class_of_id(map, id) >= 0;
}

static int32_t label_of_id(const lace_label_map *map, int32_t id) {
    const int32_t place = class_of_id(map, id);
    if (place >= 0) return place;
    if (id < 0 || place == IGNORED || map->ignores_unlisted) return -1;
    return map->class_count ? lace_lacking(id) : id;
}

static int32_t class_of_number(const lace_label_map *map, int32_t number) {
    const int32_t place = number - map->numbered_from;
    return place >= 0 && map->has_ids[place] ? place : -1;
}

/* All of its labels must be class numbers, and one past the first must be no listed id. */
static bool holds_class_numbers(const lace_label_map *map, const lace_shape *shape) {
    if (map->numbered_from < 0 || map->class_count == 0) return false;
    bool unlisted = false;
    for (int64_t i = 0; i < shape->points; i++) {
        const int32_t label = shape->labels[i];
        if (label >= map->numbered_from + map->class_count) return false;
        unlisted |= label > 1 && class_of_id(map, label) < 0;
    }
    return unlisted;
}

void lace_label_map_apply(const lace_label_map *map, const lace_shape *shape, const int64_t *rows,
                          int64_t count, int32_t *classes) {
    const bool numbered = holds_class_numbers(map, shape);
    for (int64_t i = 0; i < count; i++)
        classes[i] = (numbered ? class_of_number : label_of_id)(map, shape->labels[rows[i]]);
}
