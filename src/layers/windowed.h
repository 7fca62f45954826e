/* What convolutions and pools share: the keys of a window, and the field that it leaves. */
#ifndef LACE_LAYERS_WINDOWED_H
#define LACE_LAYERS_WINDOWED_H

#include "layers/layer.h"

/* For settings that begin with a lace_window. A stride that is left out reads as 0. */
extern const lace_field_spec lace_window_fields[];

/* Completes a window as its keys left it. Without a stride, pools step by their kernel. */
lace_window lace_window_complete(const lace_window *given, int32_t dims, bool pooling);
/* Completes the window in place for this network, and refuses one that is too large. */
lace_status lace_window_resolve(lace_window *window, const lace_layer *layer,
                                const lace_resolving *resolving, bool pooling);
/* Turns the input's form into that of the window's coarse side. */
lace_status lace_form_gather(lace_form *form, const lace_window *window);
/* Adds how far the window looks to a form that has the spacing of its fine side. */
void lace_form_add_reach(lace_form *form, const lace_window *window);
/* The geometric mean over the axes. */
double lace_axes_mean(const int32_t *values, int32_t dims);

/* Sets the placement's sites and map for a window that reads its present sites. */
lace_status lace_window_place(const lace_layer *layer, const lace_planning *planning,
                              const lace_window *window, unsigned use, lace_placement *placement);

enum { LACE_POOL_TRAITS = LACE_TAKES_SUBSETS | LACE_PASSES_SCALE | LACE_IGNORES_ACTIVITY };

/* Takes the maximum over each window of the layer's map. */
lace_status lace_max_pool_forward(const lace_layer *layer, lace_run *run,
                                  lace_tensor *const *inputs, const lace_epilogue *epilogue,
                                  lace_tensor **output);

#endif
