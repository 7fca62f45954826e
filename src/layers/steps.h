/* Steps, with their gradients, that several layers and the net itself use.
 * Each gives a tensor with one more holder, and leaves its input's holders alone. */
#ifndef LACE_LAYERS_STEPS_H
#define LACE_LAYERS_STEPS_H

#include "layers/layer.h"

/* Applies an activation. For PReLU, `layer` owns the slope. */
lace_status lace_step_activate(lace_run *run, const lace_layer *layer, lace_activation activation,
                               lace_tensor *x, lace_tensor **y);
/* Reduces the windows of a map onto its coarse sites, or without one each sample onto `sites`. */
lace_status lace_step_pool(lace_run *run, const lace_map *map, const lace_sites *sites,
                           lace_reduction reduction, lace_tensor *x, lace_tensor **y);
/* Moves a tensor by a map from lace_plan_move. Sites that it lacks get the background. */
lace_status lace_step_move(lace_run *run, const lace_map *map, lace_tensor *x, lace_tensor **y);
/* Gives each row of `sites` the row of x that the index names. */
lace_status lace_step_gather(lace_run *run, const lace_merge *index, const lace_sites *sites,
                             lace_tensor *x, lace_tensor **y);
/* Gives each row of `sites` the reduction of the rows of x that a grouped index lists for it. */
lace_status lace_step_reduce(lace_run *run, const lace_merge *index, const lace_sites *sites,
                             lace_reduction reduction, lace_tensor *x, lace_tensor **y);
/* Puts zeros in the place of the channels that batchwise dropout left out. */
lace_status lace_step_widen(lace_run *run, lace_tensor *x, lace_tensor **y);

/* The `forward` of a layer whose work is done once its first input has been moved to its sites. */
lace_status lace_forward_unchanged(const lace_layer *layer, lace_run *run,
                                   lace_tensor *const *inputs, const lace_epilogue *epilogue,
                                   lace_tensor **output);

/* What backward reads of an output that was made with this activation. */
static inline unsigned lace_activation_keeps(lace_activation activation) {
    return activation == LACE_IDENTITY ? 0 : LACE_KEEP_OUTPUT;
}

#endif
