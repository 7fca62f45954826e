/* `flatten` turns a field into one row for each sample, and `reshape` turns such a row back.
 * Each is the other's gradient. */
#include "layers/whole_field.h"

#include <string.h>

typedef struct settings {
    int32_t size[LACE_MAX_DIMS];
    int32_t channels;
} settings;

/* Writes `to` from `from`, flattening if `from` is the field. */
static lace_status rearrange(lace_run *run, const lace_sites *field_sites, bool flatten,
                             lace_matrix from, lace_matrix to) {
    lace_device *device = run->device;
    if (flatten) return device->backend->flatten(device, &(lace_flattening){field_sites, from, to});
    return device->backend->unflatten(device, &(lace_flattening){field_sites, to, from});
}

static lace_status backward(lace_run *run, lace_step *step, lace_gradients *gradients) {
    const bool flattened = *(const bool *)step->operands;
    const lace_sites *field_sites = (flattened ? step->input : step->output)->sites;
    return rearrange(run, field_sites, !flattened, gradients->dy, gradients->dx);
}

static lace_status forward(const lace_layer *layer, lace_run *run, lace_tensor *x, bool flatten,
                           lace_tensor **y) {
    const lace_placement *placement = &run->placements[layer->index];
    LACE_TRY(lace_tensor_create(run, placement->sites, placement->channels, y));
    LACE_TRY(rearrange(run, (flatten ? x : *y)->sites, flatten, x->values, (*y)->values));
    const lace_step step = {backward, x, *y, .overwrites = true};
    return lace_tape_record(run, step, &flatten, sizeof flatten);
}

static lace_status resolve_flatten(lace_layer *layer, const lace_resolving *resolving) {
    const lace_form *in = &layer->inputs[0]->form;
    int64_t channels = 0;
    if (!lace_multiply(lace_field_volume(&in->field), in->channels, &channels) ||
        channels > LACE_MAX_CHANNELS)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "its input is %s, with %d channels; it flattens at most %d values",
                         lace_field_name(&in->field).text, in->channels, LACE_MAX_CHANNELS);
    layer->form.channels = (int32_t)channels;
    return lace_resolve_per_sample(layer, resolving);
}

static lace_status flatten(const lace_layer *layer, lace_run *run, lace_tensor *const *inputs,
                           const lace_epilogue *epilogue, lace_tensor **output) {
    (void)epilogue;
    return forward(layer, run, inputs[0], true, output);
}

const lace_layer_type lace_flatten_layer = {
    .name = "flatten",
    .fields = {lace_size_fields},
    .settings_bytes = sizeof(settings),
    .traits = LACE_FILLS_FIELD | LACE_PASSES_SCALE | LACE_IGNORES_ACTIVITY,
    .input_field = lace_size_input_field,
    .resolve = resolve_flatten,
    .place = lace_place_everywhere,
    .forward = flatten,
};

static const lace_field_spec reshape_fields[] = {
    {"size", LACE_FIELD_AXES, offsetof(settings, size), 0, 1, INT32_MAX, .required = true},
    {"channels", LACE_FIELD_INT, offsetof(settings, channels), 1, 1, LACE_MAX_CHANNELS},
    {0},
};

static lace_status reshape_input_field(const lace_layer *layer, const lace_field *out,
                                       lace_field *in) {
    (void)layer;
    *in = lace_field_point(out->dims);
    return LACE_OK;
}

static lace_status resolve_reshape(lace_layer *layer, const lace_resolving *resolving) {
    (void)resolving;
    const settings *shape = layer->settings;
    const lace_form *in = &layer->inputs[0]->form;
    lace_form *out = &layer->form;
    if (lace_field_volume(&in->field) != 1)
        return LACE_FAIL(LACE_ERROR_DATA, "its input is %s; flatten it first",
                         lace_field_name(&in->field).text);
    memcpy(out->field.size, shape->size, sizeof shape->size);
    out->channels = shape->channels;
    out->reach = INFINITY;
    for (int axis = 0; axis < LACE_MAX_DIMS; axis++) out->spacing[axis] = 1;
    if ((double)lace_field_volume(&out->field) * out->channels != in->channels)
        return LACE_FAIL(LACE_ERROR_DATA, "%d channels of %s are not its input's %d values",
                         out->channels, lace_field_name(&out->field).text, in->channels);
    return LACE_OK;
}

/* The kernel reads a row for each sample, so a sample without a site gets the background's. */
static lace_status place_reshape(const lace_layer *layer, const lace_planning *planning,
                                 lace_placement *placement) {
    const lace_sites *rows = NULL;
    LACE_TRY(lace_geometry_full(planning->geometry, &placement->sites->field, &rows));
    LACE_TRY(lace_plan_move(planning, placement->sites, rows, layer->inputs[0]->form.channels,
                            &placement->moves[0]));
    return lace_place_everywhere(layer, planning, placement);
}

static lace_status reshape(const lace_layer *layer, lace_run *run, lace_tensor *const *inputs,
                           const lace_epilogue *epilogue, lace_tensor **output) {
    (void)epilogue;
    return forward(layer, run, inputs[0], false, output);
}

const lace_layer_type lace_reshape_layer = {
    .name = "reshape",
    .fields = {reshape_fields},
    .settings_bytes = sizeof(settings),
    .traits = LACE_FILLS_FIELD | LACE_PASSES_SCALE | LACE_IGNORES_ACTIVITY,
    .input_field = reshape_input_field,
    .resolve = resolve_reshape,
    .place = place_reshape,
    .forward = reshape,
};
