/* What convolutions and pools share: the keys of a window, and the field that it leaves. */
#ifndef LACE_LAYERS_WINDOWED_H
#define LACE_LAYERS_WINDOWED_H

#include "layers/layer.h"

/* The sites that a window makes: all whose window holds an input, or whose cell of the stride's
 * size does. */
typedef enum lace_site_rule { LACE_SITES_WINDOWS, LACE_SITES_CELLS } lace_site_rule;

typedef struct lace_windowed {
    lace_window window; /* a stride that is left out reads as 0 */
    json_t *taps;
    const char *to;
    lace_site_rule sites;
    int32_t output_padding[LACE_MAX_DIMS];
} lace_windowed;

/* For settings that begin with a lace_windowed: the keys of all, and one for each direction. */
extern const lace_field_spec lace_window_fields[];
extern const char *const lace_site_rule_names[];
#define LACE_SITE_RULE_FIELD                                                                       \
    "sites", LACE_FIELD_CHOICE, offsetof(lace_windowed, sites), .choices = lace_site_rule_names
#define LACE_OUTPUT_PADDING_FIELD                                                                  \
    "output_padding", LACE_FIELD_AXES, offsetof(lace_windowed, output_padding), 0, 0, INT32_MAX

/* Completes a window as its keys left it. Without a stride, pools step by their kernel. */
lace_window lace_window_complete(const lace_window *given, int32_t dims, bool pooling);
/* Completes the layer's window for this network, and refuses one that is too large. */
lace_status lace_window_resolve(lace_layer *layer, const lace_resolving *resolving, bool pooling);
/* Then these turn the input's form into that of the window's coarse side, or of its fine one. */
lace_status lace_window_resolve_gather(lace_layer *layer, const lace_resolving *resolving);
lace_status lace_window_resolve_spread(lace_layer *layer, const lace_resolving *resolving);
/* The geometric mean over the axes. */
double lace_axes_mean(const int32_t *values, int32_t dims);

/* Sets the placement's sites and map for a window that reads its present sites. */
lace_status lace_window_place(const lace_layer *layer, const lace_planning *planning,
                              const lace_window *window, lace_site_rule rule, unsigned use,
                              lace_placement *placement);
/* Sets the placement's sites for a transposed layer. */
lace_status lace_window_spread(const lace_layer *layer, const lace_planning *planning,
                               lace_placement *placement);

enum { LACE_POOL_TRAITS = LACE_TAKES_SUBSETS | LACE_PASSES_SCALE | LACE_IGNORES_ACTIVITY };

/* Takes the maximum over each window of the layer's map. */
lace_status lace_max_pool_forward(const lace_layer *layer, lace_run *run,
                                  lace_tensor *const *inputs, const lace_epilogue *epilogue,
                                  lace_tensor **output);

#endif
