#include "layers/tape.h"

#include <string.h>

lace_status lace_tensor_create_as(lace_run *run, const lace_sites *sites, lace_subset channels,
                                  bool bf16, lace_tensor **tensor) {
    lace_matrix values = {NULL, 1, channels.count, bf16};
    const size_t row_bytes = lace_matrix_bytes(run->device, values);
    values.rows = sites->count + run->ground;
    values.data = lace_pool_take(&run->device->memory, values.rows, row_bytes);
    if (!values.data) return LACE_ERROR_MEMORY;
    LACE_TAKE(&run->device->host, *tensor, 1);
    **tensor = (lace_tensor){sites, channels, values, .holders = 1};
    return LACE_OK;
}

lace_status lace_tensor_create(lace_run *run, const lace_sites *sites, lace_subset channels,
                               lace_tensor **tensor) {
    return lace_tensor_create_as(run, sites, channels, false, tensor);
}

lace_tensor *lace_tensor_hold(lace_tensor *tensor) {
    tensor->holders++;
    return tensor;
}

static void give_back(lace_run *run, lace_matrix *matrix) {
    lace_pool_give(&run->device->memory, matrix->data);
    matrix->data = NULL;
}

void lace_tensor_release(lace_run *run, lace_tensor *tensor) {
    if (--tensor->holders > 0) return;
    if (!tensor->claims) {
        give_back(run, &tensor->values);
    } else if (tensor->maker) {
        lace_tensor *oldest = run->spared[0];
        if (oldest && oldest->maker && !oldest->holders) give_back(run, &oldest->values);
        run->spared[0] = run->spared[1];
        run->spared[1] = tensor;
    }
}

static void keep(lace_tensor *tensor, bool by_claim) {
    if (tensor) ++*(by_claim ? &tensor->claims : &tensor->holders);
}

static void let_go(lace_run *run, lace_tensor *tensor, bool by_claim) {
    if (!tensor) return;
    if (!by_claim)
        lace_tensor_release(run, tensor);
    else if (--tensor->claims == 0 && !tensor->holders)
        give_back(run, &tensor->values);
}

static lace_tensor *kept_input(const lace_step *step) {
    return step->keeps & LACE_KEEP_INPUT ? step->input : NULL;
}

static lace_tensor *kept_output(const lace_step *step) {
    return step->keeps & LACE_KEEP_OUTPUT ? step->output : NULL;
}

lace_status lace_tensor_gradient(lace_run *run, lace_tensor *tensor, lace_matrix *gradient,
                                 bool *accumulate) {
    *accumulate = tensor->gradient.data != NULL;
    if (!*accumulate)
        LACE_TRY(lace_matrix_take(run->device, tensor->values.rows, tensor->values.channels,
                                  &tensor->gradient));
    *gradient = tensor->gradient;
    return LACE_OK;
}

static bool wants_gradient(const lace_tensor *tensor) { return tensor && tensor->wants_gradient; }

lace_status lace_tape_record(lace_run *run, lace_step step, const void *operands, size_t bytes) {
    if (!run->training || run->forgets ||
        !(step.learns || wants_gradient(step.input) || wants_gradient(step.bypass[0]) ||
          wants_gradient(step.bypass[1])))
        return LACE_OK;
    step.operands = lace_pool_take(&run->device->host, 1, bytes);
    if (!step.operands) return LACE_ERROR_MEMORY;
    memcpy(step.operands, operands, bytes);
    step.output->wants_gradient = true;
    keep(kept_input(&step), step.claims);
    keep(kept_output(&step), step.claims);
    step.layer = run->layer;
    step.earlier = run->tape;
    LACE_TAKE(&run->device->host, run->tape, 1);
    *run->tape = step;
    return LACE_OK;
}

static int32_t depth_of(const lace_tensor *tensor) { return tensor ? tensor->remaking_depth : 0; }

void lace_tape_allow_remaking(lace_run *run, lace_tensor *tensor, int32_t count) {
    /* A whole chain comes back at once, which a long one would make the peak. */
    enum { DEEPEST = 4 };
    const size_t least = run->device->least_remade_bytes;
    if (!least || lace_matrix_bytes(run->device, tensor->values) < least) return;
    int32_t depth = 0;
    lace_step *step = run->tape;
    for (int32_t i = 0; i < count; i++, step = step->earlier) {
        if (!step || step->output != tensor) return;
        depth = LACE_MAX(depth, LACE_MAX(depth_of(step->input), depth_of(step->bypass[0])));
    }
    if (depth >= DEEPEST) return;
    tensor->maker = run->tape;
    tensor->remaking_depth = depth + 1;
    for (step = run->tape; step && step->output == tensor; step = step->earlier) {
        keep(step->input, true);
        keep(step->bypass[0], true);
    }
}

/* For a tensor that will not have to be made again. */
static void forget_maker(lace_run *run, lace_tensor *tensor) {
    for (lace_step *step = tensor->maker; step && step->output == tensor; step = step->earlier) {
        let_go(run, step->input, true);
        let_go(run, step->bypass[0], true);
    }
    tensor->maker = NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than `remaking_depth` */
static lace_status restore(lace_run *run, lace_tensor *tensor) {
    if (!tensor || tensor->values.data || !tensor->maker) return LACE_OK;
    lace_matrix *values = &tensor->values;
    LACE_TRY(lace_matrix_take(run->device, values->rows, values->channels, values));
    for (lace_step *step = tensor->maker; step && step->output == tensor; step = step->earlier) {
        LACE_TRY(restore(run, step->input));
        LACE_TRY(restore(run, step->bypass[0]));
        LACE_TRY(step->remake(run, step));
    }
    forget_maker(run, tensor);
    return LACE_OK;
}

/* Adds dy to a tensor's gradient. The last to need dy takes its memory instead of a copy. */
static lace_status pass_on(lace_run *run, lace_matrix *dy, lace_tensor *to, bool last) {
    lace_device *device = run->device;
    if (!wants_gradient(to)) return LACE_OK;
    if (last && !to->gradient.data) {
        to->gradient = *dy;
        dy->data = NULL;
        return LACE_OK;
    }
    lace_matrix sum;
    bool accumulate = false;
    LACE_TRY(lace_tensor_gradient(run, to, &sum, &accumulate));
    if (accumulate) return device->backend->add(device, sum, *dy, LACE_IDENTITY, sum);
    return device->backend->copy(device, sum.data, dy->data, lace_matrix_bytes(device, sum));
}

lace_status lace_tensor_seed(lace_run *run, lace_tensor *tensor, lace_matrix gradient) {
    LACE_TRY(pass_on(run, &gradient, tensor, true));
    give_back(run, &gradient);
    return LACE_OK;
}

static lace_status run_backward(lace_run *run, lace_step *step) {
    lace_gradients gradients = {.dy = step->output->gradient};
    lace_matrix *dx = &gradients.dx;
    LACE_TRY(restore(run, kept_input(step)));
    LACE_TRY(restore(run, kept_output(step)));
    if (wants_gradient(step->input))
        LACE_TRY(lace_tensor_gradient(run, step->input, dx, &gradients.accumulate));
    const bool apart = gradients.accumulate && step->overwrites;
    if (apart) LACE_TRY(lace_matrix_take(run->device, dx->rows, dx->channels, dx));
    LACE_TRY(step->backward(run, step, &gradients));
    if (apart) {
        LACE_TRY(pass_on(run, dx, step->input, false));
        give_back(run, dx);
    }
    return LACE_OK;
}

static lace_status rewind_step(lace_run *run, lace_step *step) {
    lace_matrix *dy = &step->output->gradient;
    if (dy->data) LACE_TRY(run_backward(run, step));
    let_go(run, kept_input(step), step->claims);
    let_go(run, kept_output(step), step->claims);
    forget_maker(run, step->output);
    if (!dy->data) return LACE_OK;
    LACE_TRY(pass_on(run, dy, step->bypass[0], !wants_gradient(step->bypass[1])));
    LACE_TRY(pass_on(run, dy, step->bypass[1], true));
    /* Several steps in a row may share an output. */
    if (!step->earlier || step->earlier->output != step->output) give_back(run, dy);
    return LACE_OK;
}

lace_status lace_tape_rewind_to(lace_run *run, int32_t layer) {
    for (; run->tape && run->tape->layer >= layer; run->tape = run->tape->earlier)
        LACE_TRY(rewind_step(run, run->tape));
    return LACE_OK;
}

lace_status lace_tape_rewind(lace_run *run) { return lace_tape_rewind_to(run, 0); }
