/* Matching the classes of some data to those of a network. */
#ifndef LACE_DATA_CLASS_MAP_H
#define LACE_DATA_CLASS_MAP_H

#include "base/names.h"

/* Zeroed, it leaves labels as they are. */
typedef struct lace_class_map {
    const lace_names *data_classes;
    int32_t *network_class; /* for each of them; -1 where the network lacks it */
} lace_class_map;

/* Classes match by name. Where the network's are unnamed, or none is a number, the class named
 * "k" is its class k. A missing class fails at once unless it is a number, which may not occur.
 * With `unknown`, which is for scoring, missing classes are listed there instead, and numbered on
 * from `count`, the network's. */
lace_status lace_class_map_make(const lace_names *data_classes, const lace_names *network_classes,
                                int32_t count, lace_names *unknown, lace_class_map *map);
/* Labels below 0 stay as they are. */
lace_status lace_class_map_apply(const lace_class_map *map, const int32_t *labels, int64_t count,
                                 int32_t *mapped);
void lace_class_map_free(lace_class_map *map);

#endif
