/* The layer that ends a detector. Its tensor holds a lace_detection for each box, whatever the
 * device's dtype, so no layer may read it. */
#ifndef LACE_LAYERS_BOXES_H
#define LACE_LAYERS_BOXES_H

#include "layers/layer.h"

extern const lace_layer_type lace_boxes_layer;

static inline bool lace_layer_gives_boxes(const lace_layer *layer) {
    return layer->type == &lace_boxes_layer;
}

int32_t lace_boxes_class_count(const lace_layer *layer);

#endif
