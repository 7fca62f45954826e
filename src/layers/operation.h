/* A single operation on the caller's memory, outside any network. */
#ifndef LACE_LAYERS_OPERATION_H
#define LACE_LAYERS_OPERATION_H

#include "geometry/grid.h"

/* Both check the operation, and need the queue's claim held. */
lace_status lace_operation_forward(lace_queue *queue, const lace_op *op);
lace_status lace_operation_backward(lace_queue *queue, const lace_op *op);
lace_status lace_operation_interpolate(lace_queue *queue, const lace_interpolation *given);

#endif
