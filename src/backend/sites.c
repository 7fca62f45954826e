#include "backend/sites.h"

#include "base/memory.h"

int64_t lace_field_volume(const lace_field *field) {
    int64_t volume = 1;
    for (int axis = 0; axis < field->dims; axis++)
        if (!field->bounded || !lace_multiply(volume, field->size[axis], &volume)) return INT64_MAX;
    return volume;
}

bool lace_field_equal(const lace_field *a, const lace_field *b) {
    if (a->dims != b->dims || a->bounded != b->bounded) return false;
    for (int axis = 0; a->bounded && axis < a->dims; axis++)
        if (a->size[axis] != b->size[axis]) return false;
    return true;
}

static int32_t kernel_volume(const lace_window *window) {
    int32_t volume = 1;
    for (int axis = 0; axis < window->dims; axis++) volume *= window->kernel[axis];
    return volume;
}

/* Counts the taps, and writes their positions unless `positions` is NULL. */
static int32_t list_taps(const lace_window *window, int32_t *positions) {
    const int32_t volume = kernel_volume(window);
    int32_t taps = 0;
    for (int32_t index = 0; index < volume; index++) {
        int32_t position[LACE_MAX_DIMS] = {0}, sum = 0;
        for (int32_t axis = window->dims - 1, rest = index; axis >= 0; axis--) {
            position[axis] = rest % window->kernel[axis];
            rest /= window->kernel[axis];
            sum += position[axis];
        }
        if (window->simplex && sum >= window->kernel[0]) continue;
        for (int axis = 0; positions && axis < LACE_MAX_DIMS; axis++) *positions++ = position[axis];
        taps++;
    }
    return taps;
}

int32_t lace_window_taps(const lace_window *window) {
    return window->simplex ? list_taps(window, NULL) : kernel_volume(window);
}

void lace_window_positions(const lace_window *window, int32_t *positions) {
    list_taps(window, positions);
}

bool lace_window_is_symmetric(const lace_window *window) {
    if (!window->submanifold || lace_window_taps(window) != kernel_volume(window)) return false;
    for (int axis = 0; axis < window->dims; axis++)
        if ((int64_t)window->dilation[axis] * (window->kernel[axis] - 1) !=
            2 * (int64_t)window->padding[axis])
            return false;
    return true;
}
