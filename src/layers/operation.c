#include "layers/operation.h"

#include "layers/layer.h"

static const double MOST_WEIGHTS = 0x1p40;

/* A caller's operation, checked and in the back end's terms. */
typedef struct call {
    lace_op op;
    lace_device *device;
    lace_map map;
    lace_matrix x, y;
    lace_gradients gradients; /* `dy.data` is NULL going forward */
} call;

#define NEED(op, member)                                                                           \
    do {                                                                                           \
        if (!(op)->member) return LACE_FAIL(LACE_ERROR_ARGUMENT, "lace_op.%s is NULL", #member);   \
    } while (0)

static bool is_conv(const lace_op *op) { return op->kind <= LACE_OP_CONV_TRANSPOSE; }

static bool has_weights(const lace_op *op) { return is_conv(op) || op->kind == LACE_OP_BATCH_NORM; }

static lace_status check_op(const lace_op *op, const lace_window *window) {
    if (op->kind < LACE_OP_CONV || op->kind > LACE_OP_BATCH_NORM ||
        (op->to ? op->kind >= LACE_OP_SUM_POOL : is_conv(op)))
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "there is no operation %d %s a grid to go to",
                         op->kind, op->to ? "with" : "without");
    if (op->kind == LACE_OP_CONV_TRANSPOSE && window->ground)
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED,
                         "a transposed convolution needs a zero background");
    if (op->groups < 1 || op->in_channels < 1 || op->out_channels < 1 ||
        op->in_channels > LACE_MAX_CHANNELS || op->out_channels > LACE_MAX_CHANNELS ||
        op->in_channels % op->groups || op->out_channels % op->groups ||
        (!is_conv(op) && op->in_channels != op->out_channels))
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "it cannot turn %d channels into %d, in %d groups",
                         op->in_channels, op->out_channels, op->groups);
    const double weights =
        (double)lace_window_taps(window) * op->in_channels / op->groups * op->out_channels;
    if (is_conv(op) && weights > MOST_WEIGHTS)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "it has %.0f weights, more than any machine holds",
                         weights);
    if (has_weights(op) && !op->weight) return LACE_FAIL(LACE_ERROR_ARGUMENT, "the weight is NULL");
    return LACE_OK;
}

/* An empty matrix may come as NULL, which a kernel would take for one that is left out. */
static lace_status wrap(lace_device *device, const void *data, const char *name,
                        lace_matrix *matrix) {
    if (!matrix->rows) return lace_matrix_take(device, 0, matrix->channels, matrix);
    matrix->data = (void *)data;
    if (data && (uintptr_t)data % 16 == 0) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_ARGUMENT, "%s must point to a 16-byte boundary", name);
}

/* No kernel may write what it has yet to read. */
static lace_status check_apart(const call *made, lace_matrix output, lace_matrix input,
                               const char *names) {
    const uintptr_t to = (uintptr_t)output.data, from = (uintptr_t)input.data;
    const bool in_place = made->op.kind == LACE_OP_BATCH_NORM && to == from;
    if (!to || in_place || to >= from + lace_matrix_bytes(made->device, input) ||
        from >= to + lace_matrix_bytes(made->device, output))
        return LACE_OK;
    return LACE_FAIL(LACE_ERROR_ARGUMENT, "%s overlap", names);
}

static lace_status begin(lace_queue *queue, const lace_op *given, bool backward, call *made) {
    lace_op *op = &made->op;
    lace_window window;
    LACE_TRY(lace_adopt_struct(op, sizeof *op, given, "lace_op"));
    NEED(op, from);
    NEED(op, kernel);
    if (op->groups == 0) op->groups = 1;
    LACE_TRY(lace_grid_check(queue, op->from));
    LACE_TRY(lace_kernel_window(op->kernel, op->to ? op->from->sites->field.dims : 0, &window));
    LACE_TRY(check_op(op, &window));
    made->device = &queue->device;
    lace_pool_reset(&made->device->memory);
    lace_pool_reset(&made->device->host);
    const int64_t outputs = op->to ? op->to->sites->count : op->from->sites->samples;
    made->x = (lace_matrix){NULL, op->from->sites->count + window.ground, op->in_channels};
    made->y = (lace_matrix){NULL, outputs + window.ground, op->out_channels};
    if (op->kind == LACE_OP_BATCH_NORM) made->y = made->x;
    if (!op->to) return LACE_OK;

    const bool transposed = op->kind == LACE_OP_CONV_TRANSPOSE;
    const unsigned use = transposed    ? LACE_USE_TRANSPOSE
                         : is_conv(op) ? LACE_USE_CONV
                                       : LACE_USE_POOL;
    return lace_grid_map(queue, transposed ? op->to : op->from, transposed ? op->from : op->to,
                         &window, use | (op->training || backward ? LACE_USE_BACKWARD : 0),
                         LACE_MAX(op->in_channels, op->out_channels), &made->map);
}

static lace_status convolve(call *made) {
    const lace_op *op = &made->op;
    lace_device *device = made->device;
    lace_filter filter = {.weight = op->weight,
                          .bias = op->bias,
                          .taps = made->map.taps,
                          .groups = op->groups,
                          .in = lace_all_channels(op->in_channels),
                          .out = lace_all_channels(op->out_channels),
                          .gain = 1,
                          .input_gradient = made->gradients.dx.data != NULL};
    filter.packed =
        lace_pool_take(&device->memory, 1, device->backend->filter_bytes(device, &filter));
    if (!filter.packed) return LACE_ERROR_MEMORY;
    LACE_TRY(device->backend->filters_pack(device, &filter, 1));
    const lace_conv conv = {&made->map, op->kind == LACE_OP_CONV_TRANSPOSE, &filter, made->x,
                            made->y};
    if (!made->gradients.dy.data) return device->backend->conv_forward(device, &conv);
    return device->backend->conv_backward(device, &conv, &made->gradients);
}

static lace_status pool(call *made) {
    static const lace_reduction reductions[] = {[LACE_OP_MAX_POOL] = LACE_REDUCE_MAX,
                                                [LACE_OP_AVG_POOL] = LACE_REDUCE_AVG,
                                                [LACE_OP_SUM_POOL] = LACE_REDUCE_SUM};
    const lace_op *op = &made->op;
    lace_device *device = made->device;
    const lace_pooling pooling = {op->to ? &made->map : NULL,
                                  op->from->sites,
                                  reductions[op->kind],
                                  made->x,
                                  made->y,
                                  op->kind == LACE_OP_MAX_POOL ? op->kept : NULL};
    if (pooling.choice && !device->backend->on_host && (uintptr_t)pooling.choice % 16 != 0)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "kept must point to a 16-byte boundary");
    if (!made->gradients.dy.data) return device->backend->pool_forward(device, &pooling);
    if (op->kind == LACE_OP_MAX_POOL && made->y.rows) NEED(op, kept);
    return device->backend->pool_backward(device, &pooling, &made->gradients);
}

static lace_status normalise(call *made) {
    const lace_op *op = &made->op;
    lace_device *device = made->device;
    NEED(op, bias);
    NEED(op, running_mean);
    NEED(op, running_var);
    if (op->training) NEED(op, kept);
    if (!(op->eps >= 0 && isfinite(op->eps) && op->momentum >= 0 && op->momentum <= 1))
        return LACE_FAIL(
            LACE_ERROR_ARGUMENT,
            "a batch norm needs an eps from 0 up and a momentum from 0 to 1, not %g and %g",
            op->eps, op->momentum);
    const lace_norm norm = {
        .x = made->x,
        .y = made->y,
        .active = op->from->sites->count,
        .weights = {op->weight, op->bias, op->running_mean, op->running_var, op->eps},
        .momentum = op->momentum,
        .training = op->training,
        .saved = op->kept};
    if (!made->gradients.dy.data) return device->backend->norm_forward(device, &norm);
    return device->backend->norm_backward(device, &norm, &made->gradients);
}

static lace_status run(call *made) {
    if (is_conv(&made->op)) return convolve(made);
    return made->op.kind == LACE_OP_BATCH_NORM ? normalise(made) : pool(made);
}

lace_status lace_operation_forward(lace_queue *queue, const lace_op *op) {
    call made = {0};
    LACE_TRY(begin(queue, op, false, &made));
    LACE_TRY(wrap(made.device, made.op.x, "x", &made.x));
    LACE_TRY(wrap(made.device, made.op.y, "y", &made.y));
    LACE_TRY(check_apart(&made, made.y, made.x, "y and x"));
    return run(&made);
}

lace_status lace_operation_backward(lace_queue *queue, const lace_op *op) {
    call made = {0};
    LACE_TRY(begin(queue, op, true, &made));
    op = &made.op;
    made.gradients = (lace_gradients){
        .dy = made.y, .dx = made.x, .weight = op->weight_gradient, .bias = op->bias_gradient};
    LACE_TRY(wrap(made.device, op->dy, "dy", &made.gradients.dy));
    if (op->dx || !has_weights(op)) LACE_TRY(wrap(made.device, op->dx, "dx", &made.gradients.dx));
    LACE_TRY(check_apart(&made, made.gradients.dx, made.gradients.dy, "dx and dy"));
    if (!has_weights(op)) return run(&made);
    NEED(op, weight_gradient);
    if (op->bias) NEED(op, bias_gradient);
    if (op->bias_gradient) NEED(op, bias);
    LACE_TRY(wrap(made.device, op->x, "x", &made.x));
    LACE_TRY(check_apart(&made, made.gradients.dx, made.x, "dx and x"));
    return run(&made);
}
