#include "scene.h"

typedef struct cube {
    int32_t kernel, stride, padding;
    bool submanifold;
} cube;

static int32_t span_of(const lace_window *window, int32_t axis) {
    return window->dilation[axis] * (window->kernel[axis] - 1);
}

static void draw_usual_window(trial *t, bool may_be_submanifold, lace_window *window) {
    static const cube cubes[] = {{2, 2, 0},       {2, 2, 0},      {3, 2, 1},       {3, 2, 0},
                                 {2, 1, 0},       {3, 1, 1},      {3, 1, 1, true}, {3, 1, 1, true},
                                 {3, 1, 1, true}, {3, 1, 1, true}};
    cube chosen;
    do chosen = cubes[draw_int(t, 0, LACE_COUNT_OF(cubes) - 1)];
    while (chosen.submanifold && !may_be_submanifold);
    window->submanifold = chosen.submanifold;
    for (int32_t axis = 0; axis < window->dims; axis++) {
        window->kernel[axis] = chosen.kernel;
        window->stride[axis] = chosen.stride;
        window->padding[axis] = chosen.padding;
        window->dilation[axis] = 1;
    }
}

static void draw_odd_window(trial *t, bool may_be_submanifold, lace_window *window) {
    static const int32_t widest[1 + LACE_MAX_DIMS] = {0, 7, 5, 3, 3};
    static const int32_t rarely_widest[1 + LACE_MAX_DIMS] = {0, 70, 9, 5, 4};
    const int32_t most = (one_in(t, 6) ? rarely_widest : widest)[window->dims];
    const bool dilated = one_in(t, 3);
    const bool padded = one_in(t, 2);
    window->simplex = one_in(t, 5);
    window->submanifold = may_be_submanifold && one_in(t, 3);
    const bool cubic = window->simplex || one_in(t, 3);
    for (int32_t axis = 0; axis < window->dims; axis++) {
        window->kernel[axis] = cubic && axis > 0 ? window->kernel[0] : draw_int(t, 1, most);
        window->dilation[axis] = dilated ? draw_int(t, 1, window->dims > 2 ? 2 : 4) : 1;
        window->stride[axis] = window->submanifold ? 1 : draw_int(t, 1, 3);
        window->padding[axis] =
            window->submanifold ? span_of(window, axis) / 2 : draw_int(t, 0, padded ? 2 : 0);
    }
}

/* Keeps some of the window's taps, in any order. */
static void list_taps(trial *t, lace_window *window) {
    const int32_t dims = window->dims, taps = lace_window_taps(window);
    int32_t *all = host_array(t, (int64_t)taps * LACE_MAX_DIMS, sizeof *all);
    int32_t *positions = host_array(t, (int64_t)taps * dims, sizeof *positions);
    lace_window_positions(window, all);
    window->positions = positions;
    window->listed = draw_int(t, 1, taps);
    for (int32_t tap = 0; tap < window->listed; tap++) {
        const int32_t drawn = draw_int(t, tap, taps - 1);
        for (int32_t axis = 0; axis < dims; axis++) {
            *positions++ = all[drawn * LACE_MAX_DIMS + axis];
            all[drawn * LACE_MAX_DIMS + axis] = all[tap * LACE_MAX_DIMS + axis];
        }
    }
}

static const int32_t wide_kernels[1 + LACE_MAX_DIMS] = {0, 90, 12, 6, 4};

static void draw_wide_window(trial *t, lace_window *window) {
    const bool dilated = one_in(t, 4), padded = one_in(t, 3), overlapping = one_in(t, 2);
    window->simplex = one_in(t, 4);
    for (int32_t axis = 0; axis < window->dims; axis++) {
        const int32_t kernel = wide_kernels[window->dims] + draw_int(t, -1, 2);
        window->kernel[axis] = kernel;
        window->stride[axis] = overlapping ? draw_int(t, kernel / 2, kernel + 1) : kernel;
        window->dilation[axis] = dilated ? draw_int(t, 1, 2) : 1;
        window->padding[axis] = padded ? draw_int(t, 0, kernel) : 0;
    }
}

lace_window draw_window(trial *t, int32_t dims, const scene_request *request) {
    const bool may_be_submanifold = !(request->uses & (LACE_USE_POOL | LACE_USE_TRANSPOSE));
    lace_window window = {.dims = dims, .min_active = 1};
    if (request->wide)
        draw_wide_window(t, &window);
    else if (request->usual || one_in(t, 3))
        draw_usual_window(t, may_be_submanifold, &window);
    else
        draw_odd_window(t, may_be_submanifold, &window);
    if (!request->wide && !request->usual && !window.simplex && one_in(t, 6)) list_taps(t, &window);
    if (may_be_submanifold && !window.submanifold && !request->usual && one_in(t, 5))
        window.min_active = draw_int(t, 2, 3);
    return window;
}

/* Overlapping regions are `width` wide, and disjoint ones run to the next start. */
static int32_t draw_axis_regions(trial *t, int32_t size, int32_t width, bool overlap,
                                 int32_t *start, int32_t *end) {
    int32_t count = 0;
    for (int32_t at = 0; count == 0 || end[count - 1] < size; count++) {
        const bool repeat = overlap && count < size && one_in(t, 8);
        const int32_t next = at + (repeat ? 0 : draw_int(t, 1, width));
        start[count] = at;
        end[count] = LACE_MIN(size, overlap ? at + width : next);
        at = next;
    }
    return count;
}

lace_field draw_regions(trial *t, const lace_field *fine, bool wide, lace_window *window) {
    const bool overlap = one_in(t, 2);
    const int32_t width = wide ? wide_kernels[fine->dims] : draw_int(t, 2, 3);
    lace_field coarse = *fine;
    *window = (lace_window){.dims = fine->dims, .ground = window->ground, .min_active = 1};
    window->simplex = wide && overlap && one_in(t, 3);
    for (int32_t axis = 0; axis < fine->dims; axis++) {
        int32_t *start = host_array(t, 2 * (int64_t)fine->size[axis], sizeof *start);
        int32_t *end = host_array(t, 2 * (int64_t)fine->size[axis], sizeof *end);
        coarse.size[axis] = draw_axis_regions(t, fine->size[axis], width, overlap, start, end);
        window->region_start[axis] = start;
        window->region_end[axis] = end;
        window->stride[axis] = window->dilation[axis] = 1;
        for (int32_t j = 0; j < coarse.size[axis]; j++)
            window->kernel[axis] = LACE_MAX(window->kernel[axis], end[j] - start[j]);
    }
    return coarse;
}

void make_room(lace_field *field, const lace_window *window) {
    for (int32_t axis = 0; field->bounded && !window->submanifold && axis < field->dims; axis++)
        field->size[axis] =
            LACE_MAX(field->size[axis], span_of(window, axis) + 1 - 2 * window->padding[axis]);
}

lace_field coarse_field(const lace_field *fine, const lace_window *window) {
    lace_field coarse = *fine;
    for (int32_t axis = 0; fine->bounded && !window->submanifold && axis < fine->dims; axis++) {
        const int64_t padded = (int64_t)fine->size[axis] + 2 * (int64_t)window->padding[axis];
        coarse.size[axis] =
            (int32_t)((padded - span_of(window, axis) - 1) / window->stride[axis] + 1);
    }
    return coarse;
}

static void describe_axes(trial *t, const char *name, const int32_t *values, int32_t dims) {
    for (int32_t axis = 0; axis < dims; axis++)
        describe(t, "%s%d", axis == 0 ? name : ",", values[axis]);
}

void describe_window(trial *t, const lace_window *window) {
    describe_axes(t, " k=", window->kernel, window->dims);
    describe_axes(t, " s=", window->stride, window->dims);
    describe_axes(t, " p=", window->padding, window->dims);
    describe_axes(t, " d=", window->dilation, window->dims);
    describe(t, "%s%s%s%s", window->ground ? " ground" : "", window->simplex ? " simplex" : "",
             window->submanifold ? " submanifold" : "", window->region_start[0] ? " regions" : "");
    if (window->listed) describe(t, " listed=%d", window->listed);
    if (window->min_active > 1) describe(t, " min_active=%d", window->min_active);
}
