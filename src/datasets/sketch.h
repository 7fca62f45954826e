/* The outline of a network that may still leave numbers to its data. */
#ifndef LACE_DATASETS_SKETCH_H
#define LACE_DATASETS_SKETCH_H

#include "net/model.h"

/* Guesses the facts that are 0, and takes `outputs` for each output that lacks a size. */
lace_status lace_network_sketch(const json_t *network, lace_data_facts facts, lace_model **model);
/* The "parents" of classes that all hang from the root. */
lace_status lace_flat_parents(int32_t classes, json_t **parents);

#endif
