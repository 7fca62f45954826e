#include "layers/layer.h"

void lace_layer_add_vector(lace_layer *layer, const char *name, lace_parameter_role role,
                           float initial) {
    layer->parameters[layer->parameter_count++] =
        (lace_parameter){name, role, 1, {layer->form.channels}, initial};
}

float *lace_layer_weights(const lace_layer *layer, const lace_run *run, int32_t parameter) {
    return run->weights + layer->parameters[parameter].offset;
}

float *lace_layer_gradients(const lace_layer *layer, const lace_run *run, int32_t parameter) {
    return run->training ? run->gradients + layer->parameters[parameter].offset : NULL;
}

const void *lace_layer_constants(const lace_layer *layer, const lace_run *run) {
    return run->constants + layer->constant_offset;
}

unsigned lace_plan_uses(const lace_planning *planning, unsigned uses) {
    return planning->training ? uses | LACE_USE_BACKWARD : uses;
}

lace_status lace_plan_move(const lace_planning *planning, const lace_sites *from,
                           const lace_sites *to, int32_t channels, const lace_map **map) {
    *map = NULL;
    if (from == to) return LACE_OK;
    const lace_window window = lace_window_single(from->field.dims, planning->ground);
    return lace_geometry_map(planning->geometry, from, to, &window,
                             lace_plan_uses(planning, LACE_USE_POOL), channels, map);
}
