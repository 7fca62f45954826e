#include "geometry/window.h"

#include <stdio.h>
#include <string.h>

lace_window lace_window_single(int32_t dims, bool ground) {
    return (lace_window){.dims = dims,
                         .kernel = {1, 1, 1, 1},
                         .stride = {1, 1, 1, 1},
                         .dilation = {1, 1, 1, 1},
                         .ground = ground,
                         .min_active = 1};
}

bool lace_window_equal(const lace_window *a, const lace_window *b) {
    for (int axis = 0; axis < a->dims; axis++)
        if (a->kernel[axis] != b->kernel[axis] || a->stride[axis] != b->stride[axis] ||
            a->padding[axis] != b->padding[axis] || a->dilation[axis] != b->dilation[axis] ||
            a->region_start[axis] != b->region_start[axis])
            return false;
    if (a->listed != b->listed ||
        (a->listed && memcmp(a->positions, b->positions, lace_window_listed_bytes(a)) != 0))
        return false;
    return a->simplex == b->simplex && a->submanifold == b->submanifold && a->ground == b->ground;
}

int64_t lace_window_extent(const lace_window *window, int axis) {
    return (int64_t)window->dilation[axis] * (window->kernel[axis] - 1);
}

static lace_status centre(lace_window *window, int axis) {
    const int32_t half = (int32_t)(lace_window_extent(window, axis) / 2);
    if (window->stride[axis] != 1 || window->min_active != 1 ||
        (window->padding[axis] && window->padding[axis] != half))
        return LACE_FAIL(LACE_ERROR_DATA,
                         "a submanifold convolution is centred and keeps its input's sites, "
                         "so it takes no stride, padding or min_active");
    window->padding[axis] = half;
    return LACE_OK;
}

static lace_status check_listed(const lace_window *window) {
    if (window->ground || window->simplex)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "a list of taps needs a zero background and a cubic lattice");
    if (window->listed < 0 || window->listed > LACE_MOST_LISTED_TAPS || !window->positions)
        return LACE_FAIL(LACE_ERROR_DATA, "a list of taps needs from 1 to %d positions",
                         LACE_MOST_LISTED_TAPS);
    for (int32_t tap = 0; tap < window->listed; tap++) {
        const int32_t *position = window->positions + (int64_t)tap * window->dims;
        for (int axis = 0; axis < window->dims; axis++)
            if (position[axis] < 0 || position[axis] >= window->kernel[axis])
                return LACE_FAIL(LACE_ERROR_DATA,
                                 "tap %d is at %d on axis %d, where the kernel runs from 0 to %d",
                                 tap, position[axis], axis, window->kernel[axis] - 1);
        const int32_t first = lace_window_find_listed(window, position);
        if (first != tap)
            return LACE_FAIL(LACE_ERROR_DATA, "taps %d and %d have the same position", first, tap);
    }
    return LACE_OK;
}

lace_status lace_window_settle(lace_window *window) {
    enum { MOST_TAPS = 1 << 22 };
    double positions = 1;
    for (int axis = 0; axis < window->dims; axis++) {
        positions *= window->kernel[axis];
        if (lace_window_extent(window, axis) >= INT32_MAX)
            return LACE_FAIL(LACE_ERROR_DATA, "its window is over 2^31 sites wide");
        if (window->submanifold) LACE_TRY(centre(window, axis));
    }
    if (positions > MOST_TAPS)
        return LACE_FAIL(LACE_ERROR_DATA, "its kernel has %.0f taps; the limit is %d", positions,
                         MOST_TAPS);
    if (window->listed) LACE_TRY(check_listed(window));
    if (window->min_active > lace_window_taps(window))
        return LACE_FAIL(LACE_ERROR_DATA, "\"min_active\" is %d, but the window has only %d taps",
                         window->min_active, lace_window_taps(window));
    return LACE_OK;
}

lace_status lace_window_coarse_field(const lace_window *window, const lace_field *fine,
                                     lace_field *coarse) {
    *coarse = *fine;
    for (int axis = 0; fine->bounded && !window->submanifold && axis < fine->dims; axis++) {
        const int64_t width = lace_window_extent(window, axis) + 1;
        const int64_t room = fine->size[axis] + 2 * (int64_t)window->padding[axis] - width;
        if (room < 0)
            return LACE_FAIL(LACE_ERROR_DATA, "its window is %lld wide, but its input is only %s",
                             (long long)width, lace_field_name(fine).text);
        if (room / window->stride[axis] >= INT32_MAX)
            return LACE_FAIL(LACE_ERROR_DATA, "its output would be over 2^31 sites wide");
        coarse->size[axis] = (int32_t)(room / window->stride[axis] + 1);
    }
    return LACE_OK;
}

lace_status lace_window_fine_field(const lace_window *window, const lace_field *coarse,
                                   lace_field *fine) {
    *fine = *coarse;
    for (int axis = 0; coarse->bounded && !window->submanifold && axis < coarse->dims; axis++) {
        const int64_t size = (int64_t)(coarse->size[axis] - 1) * window->stride[axis] +
                             lace_window_extent(window, axis) + 1 -
                             2 * (int64_t)window->padding[axis];
        if (size < 1 || size > INT32_MAX)
            return LACE_FAIL(LACE_ERROR_DATA,
                             "a field of %s on its coarse side makes its fine "
                             "side %lld sites wide",
                             lace_field_name(coarse).text, (long long)size);
        fine->size[axis] = (int32_t)size;
    }
    return LACE_OK;
}

lace_field lace_field_point(int32_t dims) { return (lace_field){dims, true, {1, 1, 1, 1}}; }

lace_field_text lace_field_name(const lace_field *field) {
    if (!field->bounded) return (lace_field_text){"without a size"};
    lace_field_text name = {""};
    for (int axis = 0; axis < field->dims; axis++) {
        const size_t used = strlen(name.text);
        (void)snprintf(name.text + used, sizeof name.text - used, "%s%d", axis ? " x " : "",
                       field->size[axis]);
    }
    return name;
}
