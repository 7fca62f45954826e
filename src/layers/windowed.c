#include "layers/windowed.h"

#define AXES(key, fallback, low)                                                                   \
#key, LACE_FIELD_AXES, offsetof(lace_window, key), fallback, low, INT32_MAX

const lace_field_spec lace_window_fields[] = {
    {AXES(kernel, 1, 1), .required = true},
    {AXES(stride, 0, 1)},
    {AXES(padding, 0, 0)},
    {AXES(dilation, 1, 1)},
    {0},
};

lace_window lace_window_complete(const lace_window *given, int32_t dims, bool pooling) {
    lace_window window = *given;
    window.dims = dims;
    window.min_active = LACE_MAX(window.min_active, 1);
    for (int axis = 0; axis < LACE_MAX_DIMS; axis++)
        if (!window.stride[axis]) window.stride[axis] = pooling ? window.kernel[axis] : 1;
    return window;
}

lace_status lace_window_resolve(lace_window *window, const lace_layer *layer,
                                const lace_resolving *resolving, bool pooling) {
    *window = lace_window_complete(window, layer->form.field.dims, pooling);
    window->ground = resolving->ground;
    window->simplex = resolving->simplex;
    return lace_window_settle(window);
}

void lace_form_add_reach(lace_form *form, const lace_window *window) {
    double farthest = 0;
    for (int axis = 0; axis < window->dims; axis++) {
        const int64_t before = window->padding[axis];
        const int64_t after = lace_window_extent(window, axis) - before;
        farthest = fmax(farthest, (double)LACE_MAX(before, after) * form->spacing[axis]);
    }
    form->reach += farthest;
}

lace_status lace_form_gather(lace_form *form, const lace_window *window) {
    const lace_field fine = form->field;
    lace_form_add_reach(form, window);
    for (int axis = 0; axis < window->dims; axis++) form->spacing[axis] *= window->stride[axis];
    return lace_window_coarse_field(window, &fine, &form->field);
}

double lace_axes_mean(const int32_t *values, int32_t dims) {
    double product = 1;
    for (int axis = 0; axis < dims; axis++) product *= values[axis];
    return pow(product, 1.0 / dims);
}

lace_status lace_window_place(const lace_layer *layer, const lace_planning *planning,
                              const lace_window *window, unsigned use, lace_placement *placement) {
    const lace_sites *fine = placement->sites;
    if (!window->submanifold)
        LACE_TRY(lace_geometry_gather(planning->geometry, fine, window, &layer->form.field,
                                      &placement->sites));
    const int32_t widest = LACE_MAX(layer->form.channels, layer->inputs[0]->form.channels);
    return lace_geometry_map(planning->geometry, fine, placement->sites, window,
                             lace_plan_uses(planning, use), widest, &placement->map);
}
