/* The "labels" of a cloud network: which of a data set's ids make up each class. */
#ifndef LACE_DATA_ENCODERS_LABEL_MAP_H
#define LACE_DATA_ENCODERS_LABEL_MAP_H

#include "base/fields.h"
#include "base/names.h"
#include "data/raw.h"

enum { LACE_ID_LIMIT = 1 << 16 };

enum { LACE_ASPRS_UNCLASSIFIED = 1, LACE_ASPRS_GROUND = 2 };

/* How a class is written to a file. */
typedef struct lace_class_mark {
    int32_t id;
    uint8_t color[3];
} lace_class_mark;

/* What a model made of a point. */
typedef struct lace_point_answer {
    int32_t class;    /* -1 for none */
    float confidence; /* its probability; 0 for none */
} lace_point_answer;

/* Start from {0}. With no classes, ids are class numbers. */
typedef struct lace_label_map {
    int32_t class_count;
    int32_t *class_of_id; /* negative for ids of no class; NULL if there are no lists */
    bool ignores_unlisted;
    lace_class_mark *marks;
    bool *has_ids;
    int32_t numbered_from; /* -1, or where files that hold class numbers begin to count */
} lace_label_map;

/* Reads the lists, which may be NULL, and adds the classes' names to `classes`. */
lace_status lace_label_map_read(const json_t *labels, const json_t *ignore, lace_label_map *map,
                                lace_names *classes);
void lace_label_map_free(lace_label_map *map);

/* Whether one of the classes has this id. */
bool lace_label_map_lists(const lace_label_map *map, int32_t id);

/* The label of a point that is there only to be seen, and is not even counted. */
enum { LACE_CONTEXT_LABEL = INT32_MIN };

/* Turns an id that is neither a class's nor ignored into its label, which is below -1, and back. */
static inline int32_t lace_lacking(int32_t id) { return -2 - LACE_MIN(id, INT32_MAX - 2); }

/* Gives the classes of `count` of a shape's points: -1 to ignore, or a lacking id's label. */
void lace_label_map_apply(const lace_label_map *map, const lace_shape *shape, const int64_t *rows,
                          int64_t count, int32_t *classes);

/* A mark for an id that no map lists. Neighbouring ids get distinct colours. */
lace_class_mark lace_class_mark_of(int32_t id);

#endif
