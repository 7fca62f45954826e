#include "backend/sites.h"

#include "backend/tap_box.h"
#include "base/memory.h"

#include <string.h>

_Static_assert((int)LACE_MAX_DIMS == LACE_BOX_AXES, "a tap box has an axis for each dimension");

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

int32_t lace_window_taps(const lace_window *window) {
    if (window->listed) return window->listed;
    if (!window->simplex) return kernel_volume(window);
    lace_tap_box box = {.sum_limit = window->kernel[0]};
    for (int axis = 0; axis < LACE_MAX_DIMS; axis++)
        box.axes[axis].end = axis < window->dims ? window->kernel[axis] : 1;
    return lace_tap_box_count(&box);
}

void lace_window_positions(const lace_window *window, int32_t *positions) {
    for (int64_t tap = 0; tap < window->listed; tap++)
        for (int axis = 0; axis < LACE_MAX_DIMS; axis++)
            *positions++ = axis < window->dims ? window->positions[tap * window->dims + axis] : 0;
    const int32_t volume = window->listed ? 0 : kernel_volume(window);
    for (int32_t index = 0; index < volume; index++) {
        int32_t position[LACE_MAX_DIMS] = {0}, sum = 0;
        for (int32_t axis = window->dims - 1, rest = index; axis >= 0; axis--) {
            position[axis] = rest % window->kernel[axis];
            rest /= window->kernel[axis];
            sum += position[axis];
        }
        if (window->simplex && sum >= window->kernel[0]) continue;
        for (int axis = 0; axis < LACE_MAX_DIMS; axis++) *positions++ = position[axis];
    }
}

int32_t lace_window_find_listed(const lace_window *window, const int32_t *position) {
    for (int32_t tap = 0; tap < window->listed; tap++)
        if (!memcmp(window->positions + (int64_t)tap * window->dims, position,
                    (size_t)window->dims * sizeof *position))
            return tap;
    return -1;
}

bool lace_window_is_symmetric(const lace_window *window) {
    if (!window->submanifold || window->listed || lace_window_taps(window) != kernel_volume(window))
        return false;
    for (int axis = 0; axis < window->dims; axis++)
        if ((int64_t)window->dilation[axis] * (window->kernel[axis] - 1) !=
            2 * (int64_t)window->padding[axis])
            return false;
    return true;
}

bool lace_map_suits_lists(const lace_map *map) {
    enum { FEW_TAPS = 32, TAPS_WORTH_A_PAIR = 16 };
    const lace_window *window = &map->window;
    if ((map->uses & (LACE_USE_CONV | LACE_USE_TRANSPOSE)) || map->taps <= FEW_TAPS ||
        window->submanifold || window->listed || (map->fine->full && map->coarse->full))
        return false;
    double readers = map->taps; /* of the average fine site */
    for (int axis = 0; axis < window->dims; axis++)
        readers /= window->region_start[axis]
                       ? (double)map->fine->field.size[axis] / map->coarse->field.size[axis]
                       : window->stride[axis];
    const double windows = (double)map->coarse->count + 1;
    const double pairs = (double)map->fine->count * LACE_MAX(readers, 1.0);
    return windows * map->taps > TAPS_WORTH_A_PAIR * (pairs + windows);
}
