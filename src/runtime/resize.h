/* The same network on fields of other sizes. */
#ifndef LACE_RUNTIME_RESIZE_H
#define LACE_RUNTIME_RESIZE_H

#include "net/graph.h"

/* Puts an outline with these sizes, [inputs, 4], in the place of a model that has others. It fails
 * if a tensor or a table would change. Inputs without a size of their own are passed over. */
lace_status lace_model_resize(lace_model **model, const int32_t *sizes);

#endif
