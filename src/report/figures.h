/* Putting figures and names into the JSON of a result. */
#ifndef LACE_REPORT_FIGURES_H
#define LACE_REPORT_FIGURES_H

#include "base/fields.h"

/* A real, or null if it is not finite. */
json_t *lace_figure(double value);
/* The number under `key`, or NaN. */
double lace_figure_get(const json_t *object, const char *key);
/* A string, even if the bytes are not UTF-8: a path's may not be, and they become \xNN. */
json_t *lace_any_text(const char *text);

lace_status lace_put_figure(json_t *object, const char *key, double value);
lace_status lace_put_count(json_t *object, const char *key, int64_t value);
lace_status lace_put_text(json_t *object, const char *key, const char *text);
/* These add an empty container, and lend it. */
lace_status lace_put_array(json_t *object, const char *key, json_t **array);
lace_status lace_put_object(json_t *object, const char *key, json_t **member);
lace_status lace_push_object(json_t *array, json_t **item);
/* For what a jansson constructor returned. */
lace_status lace_json_made(const json_t *value);

#endif
