#include "layers/filtered.h"

#include "backend/dropout.h"
#include "layers/quantized.h"
#include "layers/steps.h"

enum { WEIGHT, BIAS };

#define AT(member) offsetof(lace_filtered, member)

const lace_field_spec lace_filtered_fields[] = {
    {"channels", LACE_FIELD_INT, AT(channels), 0, 1, LACE_MAX_CHANNELS},
    {"bias", LACE_FIELD_BOOL, AT(bias), true},
    {"dropout", LACE_FIELD_REAL, AT(dropout), 0, 0, 0.999},
    {"l1", LACE_FIELD_REAL, AT(l1), -1, 0, 1e9},
    {"l2", LACE_FIELD_REAL, AT(l2), -1, 0, 1e9},
    {0},
};

/* An input in floating point is quantised here, channel by channel and with no offset. */
static lace_status add_int8_parameters(lace_layer *layer) {
    const lace_layer *input = layer->inputs[0];
    layer->parameters[WEIGHT].role = LACE_PARAMETER_INT8;
    lace_layer_add_vector(layer, "weight_scale", LACE_PARAMETER_FIXED, 1);
    lace_layer_add_vector(layer, "bias", LACE_PARAMETER_BIAS, 0);
    if (input->output_scale > 0) return LACE_OK;
    layer->parameters[layer->parameter_count++] =
        (lace_parameter){"input_multiplier", LACE_PARAMETER_FIXED, 1, {input->form.channels}, 1};
    return lace_layer_add_zeros(layer, input->form.channels);
}

lace_status lace_filtered_resolve(lace_layer *layer, int32_t taps) {
    lace_filtered *settings = layer->settings;
    const int32_t in = layer->inputs[0]->form.channels, out = settings->channels;
    const int32_t groups = settings->groups = LACE_MAX(settings->groups, 1);
    if (!out) return LACE_FAIL(LACE_ERROR_DATA, "\"channels\" is missing");
    if (in % groups || out % groups)
        return LACE_FAIL(LACE_ERROR_DATA, "%d groups do not divide its %d inputs and %d outputs",
                         groups, in, out);
    if (groups > 1 && settings->dropout > 0)
        return LACE_FAIL(LACE_ERROR_DATA, "batchwise dropout needs a single group; a \"dropout\" "
                                          "layer after it works with any");
    if (groups > 1) layer->traits &= ~(unsigned)LACE_TAKES_SUBSETS;
    if (groups > 1 || (int64_t)LACE_MAX(taps, 1) * in > LACE_INT8_MOST_TERMS)
        layer->traits &= ~(unsigned)LACE_TAKES_INT8;
    layer->form.channels = out;
    layer->dropout = settings->dropout;
    layer->l1 = settings->l1;
    layer->l2 = settings->l2;
    layer->parameters[layer->parameter_count++] =
        taps ? (lace_parameter){"weight", LACE_PARAMETER_FILTER, 3, {taps, in / groups, out}}
             : (lace_parameter){"weight", LACE_PARAMETER_FILTER, 2, {in, out}};
    if (layer->int8) return add_int8_parameters(layer);
    if (settings->bias) lace_layer_add_vector(layer, "bias", LACE_PARAMETER_BIAS, 0);
    return LACE_OK;
}

int32_t lace_layer_kept_channels(const lace_layer *layer) {
    return lace_dropout_kept(layer->form.channels, layer->dropout);
}

lace_status lace_filtered_filter(const lace_layer *layer, const lace_run *run,
                                 lace_filter *filter) {
    const lace_filtered *settings = layer->settings;
    const lace_parameter *weight = &layer->parameters[WEIGHT];
    filter->weight = lace_layer_weights(layer, run, WEIGHT);
    filter->bias = settings->bias ? lace_layer_weights(layer, run, BIAS) : NULL;
    filter->taps = weight->rank == 3 ? (int32_t)weight->shape[0] : 1;
    filter->groups = settings->groups;
    const lace_weight_layout layout = lace_run_layout(run, weight->index);
    filter->type = layout.type;
    filter->strides =
        (lace_filter_strides){layout.strides[0], layout.strides[1], layout.strides[2]};
    if (filter->strides.out && (filter->in.index || filter->out.index))
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED, "batchwise dropout needs the model's own layout");
    if (!run->training)
        filter->gain = (float)lace_layer_kept_channels(layer) / (float)layer->form.channels;
    return LACE_OK;
}

lace_status lace_filter_backward(lace_run *run, lace_step *step, lace_gradients *gradients) {
    lace_filter_step *saved = step->operands;
    saved->conv.x.data = step->input->values.data;
    saved->conv.y.data = step->output->values.data;
    if (saved->conv.activation == LACE_IDENTITY) saved->conv.y.data = NULL;
    if (!gradients->weight) gradients->weight = lace_layer_gradients(saved->layer, run, WEIGHT);
    if (saved->conv.filter->bias) gradients->bias = lace_layer_gradients(saved->layer, run, BIAS);
    return run->device->backend->conv_backward(run->device, &saved->conv, gradients);
}

lace_status lace_step_filter(const lace_layer *layer, lace_run *run, lace_tensor *x,
                             const lace_epilogue *epilogue, bool transposed,
                             lace_backward *backward, lace_tensor **y) {
    const lace_placement *placement = &run->placements[layer->index];
    LACE_TRY(lace_tensor_create_as(run, placement->sites, placement->channels, epilogue->bf16, y));
    lace_filter_step saved = {layer,
                              {.map = placement->map,
                               .transposed = transposed,
                               .filter = &run->filters[layer->index],
                               .x = x->values,
                               .y = (*y)->values,
                               .activation = epilogue->activation}};
    if (epilogue->residual) saved.conv.residual = epilogue->residual->values;
    if (epilogue->measured) saved.conv.moments = &(*y)->moments;
    if (transposed) { /* it has no use for background rows */
        saved.conv.x.rows = x->sites->count;
        saved.conv.y.rows = placement->sites->count;
    }
    LACE_TRY(run->device->backend->conv_forward(run->device, &saved.conv));
    const lace_step step = {backward,
                            x,
                            *y,
                            .keeps = LACE_KEEP_INPUT | lace_activation_keeps(epilogue->activation),
                            .learns = !layer->frozen,
                            .claims = true};
    return lace_tape_record(run, step, &saved, sizeof saved);
}

lace_status lace_filtered_forward(const lace_layer *layer, lace_run *run,
                                  lace_tensor *const *inputs, const lace_epilogue *epilogue,
                                  lace_tensor **output) {
    if (layer->int8) return lace_step_int8_filter(layer, run, inputs[0], epilogue, false, output);
    return lace_step_filter(layer, run, inputs[0], epilogue, false, lace_filter_backward, output);
}
