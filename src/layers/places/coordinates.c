/* Each site's coordinates, as its features. */
#include "layers/layer.h"

static lace_status resolve(lace_layer *layer, const lace_resolving *resolving) {
    layer->form.channels = layer->form.field.dims;
    layer->form.reach = INFINITY; /* a tile has coordinates of its own */
    if (layer->form.points)
        return LACE_FAIL(LACE_ERROR_DATA, "it needs sites, and \"%s\" has points",
                         layer->inputs[0]->name);
    return lace_need_zero_background(resolving);
}

/* The input gets zeros, since whoever asked for its gradient will read one. */
static lace_status backward(lace_run *run, lace_step *step, lace_gradients *gradients) {
    (void)step;
    if (gradients->accumulate) return LACE_OK;
    return run->device->backend->zero(run->device, gradients->dx.data,
                                      lace_matrix_bytes(run->device, gradients->dx));
}

static lace_status forward(const lace_layer *layer, lace_run *run, lace_tensor *const *inputs,
                           const lace_epilogue *epilogue, lace_tensor **output) {
    (void)epilogue;
    lace_device *device = run->device;
    const lace_sites *sites = inputs[0]->sites;
    const int32_t dims = layer->form.channels;
    int32_t *coords = NULL;
    LACE_TRY(lace_tensor_create(run, sites, lace_all_channels(dims), output));
    LACE_TAKE(&device->memory, coords, sites->count * (1 + dims) + 1);
    LACE_TRY(device->backend->sites_coords(device, sites, coords));
    const lace_segment_reduce copy = {.from = {.data = coords + 1,
                                               .type = LACE_ARRAY_INT32,
                                               .rows = sites->count,
                                               .columns = dims,
                                               .stride = (1 + dims) * (int64_t)sizeof *coords},
                                      .segments = sites->count,
                                      .y = (*output)->values};
    LACE_TRY(device->backend->segment_reduce(device, &copy));
    lace_pool_give(&device->memory, coords);
    return lace_tape_record(run, (lace_step){backward, inputs[0], *output}, &dims, sizeof dims);
}

const lace_layer_type lace_coordinates_layer = {
    .name = "coordinates",
    .format = 2,
    .resolve = resolve,
    .forward = forward,
};
