/* The "labels" of a cloud network: which of a data set's ids make up each class. */
#ifndef LACE_DATA_ENCODERS_LABEL_MAP_H
#define LACE_DATA_ENCODERS_LABEL_MAP_H

#include "base/fields.h"
#include "data/source.h"

/* How a class is written to a file. */
typedef struct lace_class_mark {
    int32_t id;
    uint8_t color[3];
} lace_class_mark;

/* Start from {0}. With no classes, ids are class numbers. */
typedef struct lace_label_map {
    int32_t class_count;
    int32_t *class_of_id; /* -1 for ids that are ignored */
    lace_class_mark *marks;
    bool *has_ids;
    int32_t numbered_from; /* -1, or where files that hold class numbers begin to count */
} lace_label_map;

/* Reads the list, which may be NULL, and adds the classes' names to `classes`. */
lace_status lace_label_map_read(const json_t *labels, lace_label_map *map, lace_names *classes);
void lace_label_map_free(lace_label_map *map);

/* Gives the classes of `count` of a shape's points. */
void lace_label_map_apply(const lace_label_map *map, const lace_shape *shape, const int64_t *rows,
                          int64_t count, int32_t *classes);

/* A mark for an id that no map lists. Neighbouring ids get distinct colours. */
lace_class_mark lace_class_mark_of(int32_t id);

/* If the source has a label for each point of its clouds and `input` has no "labels", adds one
 * class for each id in the source, named by its number. */
lace_status lace_input_resolve_labels(json_t *input, const lace_source *source);

#endif
