#include "layers/windowed.h"

#include <string.h>

#define AXES(key, fallback, low)                                                                   \
#key, LACE_FIELD_AXES, offsetof(lace_window, key), fallback, low, INT32_MAX

const lace_field_spec lace_window_fields[] = {
    {AXES(kernel, 1, 1), .required = true},
    {AXES(stride, 0, 1)},
    {AXES(padding, 0, 0)},
    {AXES(dilation, 1, 1)},
    {"taps", LACE_FIELD_JSON, offsetof(lace_windowed, taps)},
    {"to", LACE_FIELD_TEXT, offsetof(lace_windowed, to)},
    {0},
};

const char *const lace_site_rule_names[] = {"windows", "cells", NULL};

lace_window lace_window_complete(const lace_window *given, int32_t dims, bool pooling) {
    lace_window window = *given;
    window.dims = dims;
    window.min_active = LACE_MAX(window.min_active, 1);
    for (int axis = 0; axis < LACE_MAX_DIMS; axis++)
        if (!window.stride[axis]) window.stride[axis] = pooling ? window.kernel[axis] : 1;
    return window;
}

/* The centre, and the lines through it along each axis, in the order of the whole window's taps. */
static lace_status list_cross(lace_window *window, int32_t **positions) {
    const int32_t dims = window->dims;
    int64_t taps = 1;
    for (int axis = 0; axis < dims; axis++) {
        if (window->kernel[axis] % 2 == 0)
            return LACE_FAIL(LACE_ERROR_DATA, "a cross needs an odd kernel");
        taps += window->kernel[axis] - 1;
    }
    if (taps > LACE_MOST_LISTED_TAPS)
        return LACE_FAIL(LACE_ERROR_DATA, "its cross has over %d taps", LACE_MOST_LISTED_TAPS);
    LACE_NEW(*positions, taps * dims);
    for (int64_t i = 0; i < taps * dims; i++) (*positions)[i] = window->kernel[i % dims] / 2;
    for (int64_t axis = 0, tap = 0; axis < dims; axis++)
        for (int32_t k = 0; k < window->kernel[axis] / 2; k++, tap++) {
            (*positions)[tap * dims + axis] = k;
            (*positions)[(taps - 1 - tap) * dims + axis] = window->kernel[axis] - 1 - k;
        }
    window->listed = (int32_t)taps;
    return LACE_OK;
}

static lace_status list_taps(const json_t *taps, lace_window *window, int32_t **positions) {
    if (json_is_string(taps) && strcmp(json_string_value(taps), "cross") == 0)
        return list_cross(window, positions);
    const size_t count = json_array_size(taps), dims = (size_t)window->dims;
    bool good = count > 0 && count <= LACE_MOST_LISTED_TAPS;
    if (good) LACE_NEW(*positions, (int64_t)(count * dims));
    for (size_t i = 0; good && i < count * dims; i++) {
        const json_t *tap = json_array_get(taps, i / dims), *at = json_array_get(tap, i % dims);
        (*positions)[i] = (int32_t)json_integer_value(at);
        good = json_array_size(tap) == dims && json_is_integer(at) &&
               (*positions)[i] == json_integer_value(at);
    }
    window->listed = (int32_t)count;
    if (good) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA,
                     "\"taps\" must be \"cross\", or list from 1 to %d positions in the kernel, "
                     "each of %zu whole numbers",
                     LACE_MOST_LISTED_TAPS, dims);
}

lace_status lace_window_resolve(lace_layer *layer, const lace_resolving *resolving, bool pooling) {
    lace_windowed *settings = layer->settings;
    lace_window *window = &settings->window;
    *window = lace_window_complete(window, layer->form.field.dims, pooling);
    window->ground = resolving->ground;
    window->simplex = resolving->simplex;
    if (settings->taps) {
        layer->format = 2;
        LACE_TRY(list_taps(settings->taps, window, (int32_t **)&layer->constants));
        window->positions = layer->constants;
    }
    return lace_window_settle(window);
}

/* Adds how far the window looks to a form that has the spacing of its fine side. */
static void add_reach(lace_form *form, const lace_window *window) {
    double farthest = 0;
    for (int axis = 0; axis < window->dims; axis++) {
        const int64_t before = window->padding[axis];
        const int64_t after = lace_window_extent(window, axis) - before;
        farthest = fmax(farthest, (double)LACE_MAX(before, after) * form->spacing[axis]);
    }
    form->reach += farthest;
}

lace_status lace_window_resolve_gather(lace_layer *layer, const lace_resolving *resolving) {
    const lace_windowed *settings = layer->settings;
    const lace_window *window = &settings->window;
    lace_form *form = &layer->form;
    const bool cells = settings->sites == LACE_SITES_CELLS;
    const double reach = form->reach;
    add_reach(form, window);
    for (int axis = 0; axis < window->dims; axis++) {
        if (cells)
            form->reach =
                fmax(form->reach, reach + (window->stride[axis] - 1) * form->spacing[axis]);
        form->spacing[axis] *= window->stride[axis];
    }
    LACE_TRY(lace_window_coarse_field(window, &layer->inputs[0]->form.field, &form->field));
    const int rules = cells + !!settings->to;
    if (!rules) return LACE_OK;
    layer->format = 2;
    LACE_TRY(lace_need_zero_background(resolving));
    if (rules + window->submanifold + (window->min_active > 1) > 1)
        return LACE_FAIL(LACE_ERROR_DATA, "only one of \"to\", \"sites\", \"submanifold\" and "
                                          "\"min_active\" can say which sites it has");
    return settings->to ? lace_layer_take_sites(layer, resolving, "to", settings->to) : LACE_OK;
}

static lace_status take_field_of(lace_layer *layer, const lace_resolving *resolving,
                                 const char *name) {
    LACE_TRY(lace_layer_find(layer, resolving, "to", name, &layer->sites_from));
    if (layer->sites_from->form.points)
        return LACE_FAIL(LACE_ERROR_DATA, "\"to\" names \"%s\", which has points, not sites", name);
    const lace_form *to = &layer->sites_from->form;
    lace_field coarse;
    LACE_TRY(lace_window_coarse_field(layer->settings, &to->field, &coarse));
    if (!lace_field_equal(&coarse, &layer->form.field))
        return LACE_FAIL(LACE_ERROR_DATA,
                         "to give \"%s\", which is %s, its input must be %s, but it is %s", name,
                         lace_field_name(&to->field).text, lace_field_name(&coarse).text,
                         lace_field_name(&layer->form.field).text);
    layer->form.field = to->field;
    layer->form.reach = fmax(layer->form.reach, to->reach);
    return LACE_OK;
}

static lace_status pad_output(lace_layer *layer, int axis) {
    const lace_windowed *settings = layer->settings;
    const int32_t more = settings->output_padding[axis];
    lace_field *field = &layer->form.field;
    layer->format = 2;
    if (settings->to || more >= settings->window.stride[axis] ||
        field->size[axis] > INT32_MAX - more)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "\"output_padding\" must be below the stride, and cannot go with \"to\"");
    if (field->bounded) field->size[axis] += more;
    return LACE_OK;
}

lace_status lace_window_resolve_spread(lace_layer *layer, const lace_resolving *resolving) {
    const lace_windowed *settings = layer->settings;
    const lace_window *window = &settings->window;
    if (settings->to)
        LACE_TRY(take_field_of(layer, resolving, settings->to));
    else
        LACE_TRY(lace_window_fine_field(window, &layer->inputs[0]->form.field, &layer->form.field));
    for (int axis = 0; axis < window->dims; axis++) {
        if (settings->output_padding[axis]) LACE_TRY(pad_output(layer, axis));
        layer->form.spacing[axis] /= window->stride[axis];
    }
    add_reach(&layer->form, window);
    return LACE_OK;
}

double lace_axes_mean(const int32_t *values, int32_t dims) {
    double product = 1;
    for (int axis = 0; axis < dims; axis++) product *= values[axis];
    return pow(product, 1.0 / dims);
}

static lace_status find_cells(const lace_planning *planning, const lace_window *window,
                              const lace_field *field, const lace_sites **sites) {
    lace_window cell = lace_window_single(window->dims, false);
    bool same = lace_field_equal(field, &(*sites)->field);
    for (int axis = 0; axis < window->dims; axis++) {
        cell.kernel[axis] = cell.stride[axis] = window->stride[axis];
        same &= window->stride[axis] == 1;
    }
    return same ? LACE_OK : lace_geometry_gather(planning->geometry, *sites, &cell, field, sites);
}

lace_status lace_window_spread(const lace_layer *layer, const lace_planning *planning,
                               lace_placement *placement) {
    if (!layer->sites_from)
        return lace_geometry_spread(planning->geometry, placement->sites, layer->settings,
                                    &layer->form.field, &placement->sites);
    placement->sites = planning->placements[layer->sites_from->index].sites;
    return LACE_OK;
}

lace_status lace_window_place(const lace_layer *layer, const lace_planning *planning,
                              const lace_window *window, lace_site_rule rule, unsigned use,
                              lace_placement *placement) {
    const lace_sites *fine = placement->sites;
    if (layer->sites_from)
        placement->sites = planning->placements[layer->sites_from->index].sites;
    else if (rule == LACE_SITES_CELLS)
        LACE_TRY(find_cells(planning, window, &layer->form.field, &placement->sites));
    else if (!window->submanifold)
        LACE_TRY(lace_geometry_gather(planning->geometry, fine, window, &layer->form.field,
                                      &placement->sites));
    const int32_t widest = LACE_MAX(layer->form.channels, layer->inputs[0]->form.channels);
    return lace_geometry_map(planning->geometry, fine, placement->sites, window,
                             lace_plan_uses(planning, use), widest, &placement->map);
}
