/* Attention within patches of the sites, which are put in a line along a space-filling curve. */
#include "backend/attention.h"

#include "geometry/layouts.h"
#include "layers/layer.h"

enum { LONGEST_PATCH = 1 << 20 };

typedef struct settings {
    int32_t heads, patch;
    lace_curve_kind order;
    double scale, rotary, rotary_step;
} settings;

static const char *const orders[] = {"z", "z-trans", "hilbert", "hilbert-trans", NULL};

static const lace_field_spec fields[] = {
    {"heads", LACE_FIELD_INT, offsetof(settings, heads), 1, 1, LACE_MAX_CHANNELS},
    {"patch", LACE_FIELD_INT, offsetof(settings, patch), 1024, 1, LONGEST_PATCH},
    {"order", LACE_FIELD_CHOICE, offsetof(settings, order), .choices = orders},
    {"scale", LACE_FIELD_REAL, offsetof(settings, scale), 0, 1e-9, 1e9},
    {"rotary", LACE_FIELD_REAL, offsetof(settings, rotary), 0, 1, 1e12},
    {"rotary_step", LACE_FIELD_REAL, offsetof(settings, rotary_step), 1, 1e-9, 1e9},
    {0},
};

static int32_t head_width(const lace_layer *layer) {
    return layer->form.channels / ((const settings *)layer->settings)->heads;
}

static lace_status resolve_rotary(lace_layer *layer) {
    const settings *given = layer->settings;
    const int32_t parts = 2 * layer->form.field.dims, pairs = head_width(layer) / parts;
    if (head_width(layer) % parts)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "\"rotary\" needs heads of a multiple of %d channels, and they have %d",
                         parts, head_width(layer));
    float *frequencies = NULL;
    LACE_NEW(frequencies, pairs);
    for (int32_t i = 0; i < pairs; i++)
        frequencies[i] = (float)(given->rotary_step * pow(given->rotary, -(double)i / pairs));
    layer->constants = frequencies;
    layer->constant_bytes = pairs * (int64_t)sizeof *frequencies;
    return LACE_OK;
}

static lace_status resolve(lace_layer *layer, const lace_resolving *resolving) {
    settings *given = layer->settings;
    LACE_TRY(lace_need_zero_background(resolving));
    if (layer->form.channels % (3 * given->heads))
        return LACE_FAIL(LACE_ERROR_DATA,
                         "its input's %d channels are not queries, keys and values for %d heads",
                         layer->form.channels, given->heads);
    layer->form.channels /= 3;
    layer->form.reach = INFINITY;
    if (head_width(layer) > LACE_WIDEST_HEAD)
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED,
                         "its heads have %d channels, and the most is %d; use more \"heads\"",
                         head_width(layer), LACE_WIDEST_HEAD);
    if (given->scale == 0) given->scale = 1 / sqrt(head_width(layer));
    return given->rotary > 0 ? resolve_rotary(layer) : LACE_OK;
}

static lace_status place(const lace_layer *layer, const lace_planning *planning,
                         lace_placement *placement) {
    const settings *given = layer->settings;
    const lace_patching patching = {given->order, given->patch, planning->rows,
                                    ilogb(fmin(fmax(layer->form.spacing[0], 1), UINT32_MAX))};
    lace_attention *attention = NULL;
    LACE_TAKE(&planning->geometry->device->host, attention, 1);
    placement->attention = attention;
    return lace_geometry_patches(planning->geometry, placement->sites, &patching, attention);
}

/* Puts a turned copy, from the device's pool, in the place of x. */
static lace_status turn(const lace_layer *layer, lace_run *run, lace_attention *job) {
    lace_device *device = run->device;
    const lace_matrix x = job->x;
    const int32_t dims = layer->form.field.dims;
    LACE_TRY(lace_matrix_take(device, x.rows, x.channels, &job->x));
    LACE_TRY(device->backend->copy(device, job->x.data, x.data, lace_matrix_bytes(device, x)));
    const lace_rotation rotation = {job->x,
                                    job->coords,
                                    dims,
                                    job->heads,
                                    head_width(layer) / (2 * dims),
                                    lace_layer_constants(layer, run)};
    return device->backend->rotate(device, &rotation);
}

static lace_status forward(const lace_layer *layer, lace_run *run, lace_tensor *const *inputs,
                           const lace_epilogue *epilogue, lace_tensor **output) {
    (void)epilogue;
    const settings *given = layer->settings;
    if (run->training && !run->forgets && inputs[0]->wants_gradient)
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED,
                         "attention has no gradient; to train the layers after it, make those "
                         "before it \"frozen\"");
    LACE_TRY(
        lace_tensor_create(run, inputs[0]->sites, lace_all_channels(layer->form.channels), output));
    lace_attention job = *run->placements[layer->index].attention;
    job.x = inputs[0]->values;
    job.y = (*output)->values;
    job.heads = given->heads;
    job.scale = (float)given->scale;
    if (given->rotary > 0) LACE_TRY(turn(layer, run, &job));
    LACE_TRY(run->device->backend->attend(run->device, &job));
    if (given->rotary > 0) lace_pool_give(&run->device->memory, job.x.data);
    return LACE_OK;
}

const lace_layer_type lace_attention_layer = {
    .name = "attention",
    .fields = {fields},
    .settings_bytes = sizeof(settings),
    .format = 2,
    .resolve = resolve,
    .place = place,
    .forward = forward,
};
