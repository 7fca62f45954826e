/* Filling a struct from a JSON object by a table of its fields. */
#ifndef LACE_BASE_FIELDS_H
#define LACE_BASE_FIELDS_H

#include "base/memory.h"

#include <jansson.h>

typedef enum lace_field_type {
    LACE_FIELD_BOOL,   /* bool */
    LACE_FIELD_INT,    /* int32_t within [low, high] */
    LACE_FIELD_REAL,   /* double within [low, high] */
    LACE_FIELD_AXES,   /* int32_t[4], from a number or one per axis, within [low, high] */
    LACE_FIELD_CHOICE, /* an enum: the position in `choices` */
    LACE_FIELD_TEXT,   /* const char *, borrowed from the object */
    LACE_FIELD_JSON    /* json_t *, borrowed from the object */
} lace_field_type;

/* A table ends with an entry whose key is NULL. */
typedef struct lace_field_spec {
    const char *key;
    lace_field_type type;
    size_t offset;
    double fallback; /* the value when the key is absent; pointers are then NULL */
    double low, high;
    const char *const *choices; /* ends with NULL */
    bool required;
} lace_field_spec;

/* Sets every field of the table. `object` may be NULL, for the fallbacks. */
lace_status lace_fields_read(const lace_field_spec *table, const json_t *object, int dims,
                             void *target);
/* Reads one number by its spec. `value` may be NULL, for the fallback. */
lace_status lace_field_number(const lace_field_spec *spec, const json_t *value, double *number);
/* Reads a list of exactly `count` numbers. NULL leaves them as they are. */
lace_status lace_json_numbers(const json_t *list, const char *key, int count, double *numbers);
/* Fails on a key that none of the tables has, and lists those that they do. */
lace_status lace_fields_check_keys(const lace_field_spec *const *tables, int table_count,
                                   const json_t *object);
/* Both of the above, for an object with one table. */
lace_status lace_fields_parse(const lace_field_spec *table, const json_t *object, int dims,
                              void *target);

/* Parses JSON text. A failure gives the line and column. */
lace_status lace_json_parse(const char *text, size_t length, json_t **value);
/* Writes JSON, compact or indented, as text to release with lace_free. */
lace_status lace_json_text(const json_t *value, bool indented, char **text);
/* Sets a key, taking over `value`. NULL, from a constructor that failed, is an error. */
lace_status lace_json_set(json_t *object, const char *key, json_t *value);
lace_status lace_json_append(json_t *array, json_t *value);

#endif
