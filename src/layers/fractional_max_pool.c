/* Maximum pooling that shrinks a field by any ratio, over regions drawn afresh for each batch. */
#include "geometry/regions.h"
#include "layers/windowed.h"

typedef struct settings {
    double ratio;
    int32_t kernel;
    bool overlap;
    int order;
    bool simplex;
} settings;

enum { PSEUDORANDOM, RANDOM };
enum { WIDEST = 32, LONGEST_AXIS = 1 << 24 };
static const char *const orders[] = {"pseudorandom", "random", NULL};

static const lace_field_spec fields[] = {
    {"ratio", LACE_FIELD_REAL, offsetof(settings, ratio), 0, 1, WIDEST / 2.0, .required = true},
    {"kernel", LACE_FIELD_INT, offsetof(settings, kernel), 2, 1, WIDEST},
    {"overlap", LACE_FIELD_BOOL, offsetof(settings, overlap), true},
    {"order", LACE_FIELD_CHOICE, offsetof(settings, order), PSEUDORANDOM, .choices = orders},
    {0},
};

static double size_before(const settings *pool, double after) {
    return fmax(after + 1, round(after * pool->ratio));
}

static lace_status input_field(const lace_layer *layer, const lace_field *out, lace_field *in) {
    *in = *out;
    for (int axis = 0; out->bounded && axis < out->dims; axis++)
        in->size[axis] = (int32_t)fmin(size_before(layer->settings, out->size[axis]), INT32_MAX);
    return LACE_OK;
}

static lace_status resolve(lace_layer *layer, const lace_resolving *resolving) {
    settings *pool = layer->settings;
    lace_form *form = &layer->form;
    const int32_t smallest = (int32_t)fmax(size_before(pool, 1), pool->overlap ? pool->kernel : 0);
    for (int axis = 0; axis < form->field.dims; axis++) {
        const int32_t in = form->field.size[axis];
        if (!form->field.bounded || in < smallest || in > LONGEST_AXIS)
            return LACE_FAIL(LACE_ERROR_DATA, "its input must be %d to %d sites wide, but it is %s",
                             smallest, LONGEST_AXIS,
                             lace_field_name(&layer->inputs[0]->form.field).text);
        int32_t out = (int32_t)(in / pool->ratio) + 1;
        while (size_before(pool, out) > in) out--;
        form->field.size[axis] = out;
        form->spacing[axis] *= (double)in / out;
    }
    form->reach = INFINITY; /* the regions depend on the whole field */
    pool->simplex = resolving->simplex && pool->overlap;
    layer->pooling = pool->ratio;
    return LACE_OK;
}

static lace_status place(const lace_layer *layer, const lace_planning *planning,
                         lace_placement *placement) {
    const settings *pool = layer->settings;
    const lace_field *in = &placement->sites->field, *out = &layer->form.field;
    lace_window window = lace_window_single(in->dims, planning->ground);
    window.simplex = pool->simplex;
    lace_random random = {placement->key};
    for (int axis = 0; axis < in->dims; axis++) {
        const lace_region_rule rule = {in->size[axis], out->size[axis], pool->kernel, pool->overlap,
                                       pool->order == RANDOM};
        int32_t *starts = NULL;
        LACE_TAKE(&planning->geometry->device->host, starts, 2 * (int64_t)rule.out);
        window.kernel[axis] = lace_regions_draw(&rule, &random, starts, starts + rule.out);
        window.region_start[axis] = starts;
        window.region_end[axis] = starts + rule.out;
    }
    return lace_window_place(layer, planning, &window, LACE_SITES_WINDOWS, LACE_USE_POOL,
                             placement);
}

const lace_layer_type lace_fractional_max_pool_layer = {
    .name = "fractional_max_pool",
    .fields = {fields},
    .settings_bytes = sizeof(settings),
    .traits = LACE_POOL_TRAITS,
    .input_field = input_field,
    .resolve = resolve,
    .place = place,
    .forward = lace_max_pool_forward,
};
