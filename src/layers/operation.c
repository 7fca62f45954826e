#include "layers/operation.h"

#include "backend/corners.h"
#include "geometry/sets.h"
#include "layers/layer.h"

#include <string.h>

static const double MOST_WEIGHTS = 0x1p40;

/* A caller's operation, checked and in the back end's terms. */
typedef struct call {
    lace_op op;
    lace_device *device;
    lace_map map;
    lace_matrix x, y;
    lace_gradients gradients; /* `dy.data` is NULL going forward */
    /* The orders of x's and y's rows, where they are the caller's and the map's are not. */
    const lace_merge *x_rows, *y_rows;
} call;

#define NEED(op, member)                                                                           \
    do {                                                                                           \
        if (!(op)->member) return LACE_FAIL(LACE_ERROR_ARGUMENT, "lace_op.%s is NULL", #member);   \
    } while (0)

static bool is_conv(const lace_op *op) { return op->kind <= LACE_OP_CONV_TRANSPOSE; }

static bool is_transposed(const lace_op *op) {
    return op->kind == LACE_OP_CONV_TRANSPOSE || op->kind == LACE_OP_POOL_TRANSPOSE;
}

static bool has_weights(const lace_op *op) { return is_conv(op) || op->kind == LACE_OP_BATCH_NORM; }

static lace_status check_op(const lace_op *op, const lace_window *window) {
    if (op->kind < LACE_OP_CONV || op->kind > LACE_OP_POOL_TRANSPOSE ||
        (op->to ? op->kind == LACE_OP_BATCH_NORM : is_conv(op)))
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "there is no operation %d %s a grid to go to",
                         op->kind, op->to ? "with" : "without");
    if (window->ground && (is_transposed(op) || (op->kind == LACE_OP_SUM_POOL && op->to)))
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED, "a %s needs a zero background",
                         is_conv(op)         ? "transposed convolution"
                         : is_transposed(op) ? "transposed pool"
                                             : "sum over windows");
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

static bool is_float(lace_array_type type) {
    return type == LACE_ARRAY_FLOAT32 || type == LACE_ARRAY_FLOAT16 || type == LACE_ARRAY_BFLOAT16;
}

static bool repeats_sites(const lace_grid *grid) {
    return grid->rows && grid->rows->rows != grid->sites->count;
}

static lace_status check_options(const lace_op *op, const lace_window *window, bool backward) {
    const int64_t *strides = op->weight_strides;
    const bool strided = strides[0] || strides[1] || strides[2];
    const bool evaluates = op->kind == LACE_OP_BATCH_NORM && !op->training && !backward;
    if (!is_float(op->weight_type) || !is_float(op->norm_type))
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "weights must be float32, float16 or bfloat16");
    if (!is_conv(op)) {
        if (op->rows_as_given || strided || op->norm_weight || op->weight_type ||
            (op->norm_type && !evaluates))
            return LACE_FAIL(LACE_ERROR_ARGUMENT, "only a convolution takes rows as given, "
                                                  "strides, types or a norm to fold in");
        if (op->relu && op->kind != LACE_OP_BATCH_NORM)
            return LACE_FAIL(LACE_ERROR_ARGUMENT, "a pool takes no ReLU");
        return LACE_OK;
    }
    if (backward && (op->relu || op->norm_weight))
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED,
                         "a convolution takes a norm or a ReLU only forward");
    if (strided && LACE_MIN(strides[0], LACE_MIN(strides[1], strides[2])) < 1)
        return LACE_FAIL(LACE_ERROR_ARGUMENT,
                         "the weight's strides must all be positive, or all 0");
    if (op->rows_as_given && (window->ground || repeats_sites(op->from) || repeats_sites(op->to)))
        return LACE_FAIL(LACE_ERROR_ARGUMENT,
                         "rows can stay as given only if they are distinct, on a zero background");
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

static lace_status find_map(lace_queue *queue, const lace_window *window, bool backward,
                            call *made) {
    const lace_op *op = &made->op;
    const bool transposed = is_transposed(op);
    const lace_grid *fine = transposed ? op->to : op->from,
                    *coarse = transposed ? op->from : op->to;
    lace_map *map = &made->map;
    map->window = *window;
    map->widest = LACE_MAX(op->in_channels, op->out_channels);
    map->uses = !is_conv(op) ? LACE_USE_POOL : transposed ? LACE_USE_TRANSPOSE : LACE_USE_CONV;
    /* Gradients go both ways already, so an inverse layer need not build the map again. */
    if (op->training || backward || op->kind == LACE_OP_POOL_TRANSPOSE)
        map->uses |= LACE_USE_BACKWARD | (is_conv(op) ? LACE_USE_CONV | LACE_USE_TRANSPOSE : 0);
    /* Windows that tile the field are a U-Net's, and an inverse layer is likely to follow. */
    if (is_conv(op) && !made->device->backend->on_host && !window->submanifold && !window->ground &&
        !memcmp(window->kernel, window->stride, sizeof window->kernel))
        map->uses |= LACE_USE_CONV | LACE_USE_TRANSPOSE;
    map->only_products = is_conv(op) && op->groups == 1 && !made->device->backend->on_host;
    if (op->rows_as_given && made->device->backend->on_host) {
        made->x_rows = op->from->rows;
        made->y_rows = op->to->rows;
    } else if (op->rows_as_given) {
        map->fine_rows = fine->rows;
        map->coarse_rows = coarse->rows;
    }
    return lace_grid_map(queue, fine, coarse, map);
}

static lace_status begin(lace_queue *queue, const lace_op *given, bool backward, call *made) {
    lace_op *op = &made->op;
    lace_window window = {0};
    LACE_TRY(lace_adopt_struct(op, sizeof *op, given, "lace_op"));
    if (op->groups == 0) op->groups = 1;
    if (op->from || op->kind != LACE_OP_BATCH_NORM) {
        NEED(op, from);
        NEED(op, kernel);
        LACE_TRY(lace_grid_check(queue, op->from));
        LACE_TRY(lace_kernel_window(op->kernel, op->to ? op->from->sites->field.dims : 0, &window));
        op->rows = op->from->sites->count;
    }
    if (op->rows < 0 || op->rows >= INT32_MAX)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "it cannot have %lld rows", (long long)op->rows);
    LACE_TRY(check_op(op, &window));
    LACE_TRY(check_options(op, &window, backward));
    made->device = &queue->device;
    lace_pool_reset(&made->device->memory);
    lace_pool_reset(&made->device->host);
    made->y = made->x = (lace_matrix){NULL, op->rows + window.ground, op->in_channels};
    if (op->kind == LACE_OP_BATCH_NORM) return LACE_OK;
    const int64_t outputs = op->to ? op->to->sites->count : op->from->sites->samples;
    made->y = (lace_matrix){NULL, outputs + window.ground, op->out_channels};
    if (op->kind == LACE_OP_POOL_TRANSPOSE && !op->to) {
        made->y.rows = made->x.rows;
        made->x.rows = outputs;
    }
    made->map.taps = lace_window_taps(&window);
    /* Where each row reads just itself, no map is needed, whatever their order. */
    const bool by_row = is_conv(op) && op->from == op->to && window.submanifold &&
                        made->map.taps == 1 && !window.listed && !window.ground && op->groups == 1;
    return op->to && !by_row ? find_map(queue, &window, backward, made) : LACE_OK;
}

/* Gives `norm` once the running statistics and eps are checked. */
static lace_status norm_weights(const lace_op *op, const float *scale, const float *shift,
                                lace_norm_weights *norm) {
    NEED(op, running_mean);
    NEED(op, running_var);
    if (!(op->eps >= 0 && isfinite(op->eps) && op->momentum >= 0 && op->momentum <= 1))
        return LACE_FAIL(
            LACE_ERROR_ARGUMENT,
            "a batch norm needs an eps from 0 up and a momentum from 0 to 1, not %g and %g",
            op->eps, op->momentum);
    *norm = (lace_norm_weights){scale, shift, op->running_mean, op->running_var, op->eps};
    return LACE_OK;
}

static lace_status pack(const call *made, lace_filter *filter) {
    const lace_op *op = &made->op;
    lace_device *device = made->device;
    *filter = (lace_filter){
        .weight = op->weight,
        .bias = op->bias,
        .taps = made->map.taps,
        .groups = op->groups,
        .in = lace_all_channels(op->in_channels),
        .out = lace_all_channels(op->out_channels),
        .gain = 1,
        .input_gradient = made->gradients.dx.data != NULL,
        .strides = {op->weight_strides[0], op->weight_strides[1], op->weight_strides[2]},
        .type = op->weight_type,
        .norm_type = op->norm_type};
    if (op->norm_weight) {
        NEED(op, norm_bias);
        LACE_TRY(norm_weights(op, op->norm_weight, op->norm_bias, &filter->norm));
    }
    filter->packed =
        lace_pool_take(&device->memory, 1, device->backend->filter_bytes(device, filter));
    if (!filter->packed) return LACE_ERROR_MEMORY;
    return device->backend->filters_pack(device, filter, 1);
}

static lace_status move_rows(lace_device *device, lace_matrix from, const int32_t *index,
                             lace_matrix to) {
    const lace_row_gather gather = {from, index, .to = lace_matrix_view(device, to)};
    return device->backend->gather_rows(device, &gather);
}

/* The CPU's kernels need rows in the order of their sites, so these go through scratch. */
static lace_status take_by_site(lace_device *device, const lace_merge *rows, bool read,
                                lace_matrix *matrix) {
    const lace_matrix given = *matrix;
    if (!rows || !given.data) return LACE_OK;
    LACE_TRY(lace_matrix_take(device, given.rows, given.channels, matrix));
    return read ? move_rows(device, given, rows->members, *matrix) : LACE_OK;
}

static lace_status convolve(call *made) {
    lace_device *device = made->device;
    lace_filter filter;
    LACE_TRY(pack(made, &filter));
    const lace_map *map = made->map.fine ? &made->map : NULL;
    lace_conv conv = {map,     map && made->op.kind == LACE_OP_CONV_TRANSPOSE,
                      &filter, made->x,
                      made->y, .activation = made->op.relu ? LACE_RELU : LACE_IDENTITY};
    lace_gradients gradients = made->gradients;
    LACE_TRY(take_by_site(device, made->x_rows, true, &conv.x));
    if (!gradients.dy.data) {
        LACE_TRY(take_by_site(device, made->y_rows, false, &conv.y));
        LACE_TRY(device->backend->conv_forward(device, &conv));
        if (!made->y_rows) return LACE_OK;
        return move_rows(device, conv.y, made->y_rows->site_of_row, made->y);
    }
    LACE_TRY(take_by_site(device, made->y_rows, true, &gradients.dy));
    LACE_TRY(take_by_site(device, made->x_rows, false, &gradients.dx));
    LACE_TRY(device->backend->conv_backward(device, &conv, &gradients));
    if (!made->x_rows || !gradients.dx.data) return LACE_OK;
    return move_rows(device, gradients.dx, made->x_rows->site_of_row, made->gradients.dx);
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

/* A sum pool with its two passes swapped. */
static lace_status unpool(call *made) {
    lace_device *device = made->device;
    const lace_map *map = made->op.to ? &made->map : NULL;
    const lace_gradients *back = &made->gradients;
    lace_pooling sum = {map, map ? map->fine : made->op.from->sites, LACE_REDUCE_SUM, made->y,
                        made->x};
    if (!back->dy.data)
        return device->backend->pool_backward(device, &sum, &(lace_gradients){made->x, made->y});
    sum.x = back->dy;
    sum.y = back->dx;
    return device->backend->pool_forward(device, &sum);
}

/* The host's kernels read only float32. */
static lace_status widen(lace_device *device, lace_norm *norm) {
    const int64_t channels = norm->x.channels;
    lace_norm_weights *weights = &norm->weights;
    const float *given[] = {weights->scale, weights->shift, weights->running_mean,
                            weights->running_var};
    float *all = NULL;
    LACE_TAKE(&device->memory, all, 4 * channels);
    for (int64_t i = 0; i < 4 * channels; i++)
        all[i] = lace_filter_value(given[i / channels], norm->type, i % channels);
    *weights = (lace_norm_weights){all, all + channels, all + 2 * channels, all + 3 * channels,
                                   weights->eps};
    norm->type = LACE_ARRAY_FLOAT32;
    return LACE_OK;
}

static lace_status normalise(call *made) {
    const lace_op *op = &made->op;
    lace_device *device = made->device;
    NEED(op, bias);
    if (op->training) NEED(op, kept);
    lace_norm norm = {.x = made->x,
                      .y = made->y,
                      .active = op->rows,
                      .momentum = op->momentum,
                      .training = op->training,
                      .activation = op->relu ? LACE_RELU : LACE_IDENTITY,
                      .saved = op->kept,
                      .batches = op->batches,
                      .type = op->norm_type};
    LACE_TRY(norm_weights(op, op->weight, op->bias, &norm.weights));
    if (norm.type && device->backend->on_host) LACE_TRY(widen(device, &norm));
    if (!made->gradients.dy.data) return device->backend->norm_forward(device, &norm);
    return device->backend->norm_backward(device, &norm, &made->gradients);
}

static lace_status run(call *made) {
    if (is_conv(&made->op)) return convolve(made);
    if (made->op.kind == LACE_OP_POOL_TRANSPOSE) return unpool(made);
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

lace_status lace_operation_interpolate(lace_queue *queue, const lace_interpolation *given) {
    lace_device *device = &queue->device;
    lace_interpolation op;
    LACE_TRY(lace_adopt_struct(&op, sizeof op, given, "lace_interpolation"));
    if (!op.grid || (op.rows && !op.points))
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "an interpolation needs a grid and points");
    if (op.rows < 0 || op.rows >= INT32_MAX || op.channels < 1 || op.channels > LACE_MAX_CHANNELS)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "it cannot have %lld points of %d channels",
                         (long long)op.rows, op.channels);
    LACE_TRY(lace_grid_check(queue, op.grid));
    lace_pool_reset(&device->memory);
    lace_pool_reset(&device->host);
    const lace_sites *sites = op.grid->sites;
    const lace_corners corners = {
        {NULL, (void *)op.points, LACE_ARRAY_FLOAT64, op.rows, 1 + sites->field.dims},
        .width = {1, 1, 1, 1}};
    lace_blend blend;
    LACE_TRY(lace_blend_prepare(device, &corners, sites, op.splat, &blend));
    blend.splat = op.splat;
    blend.x = (lace_matrix){NULL, op.splat ? op.rows : sites->count, op.channels};
    blend.y = (lace_matrix){NULL, op.splat ? sites->count : op.rows, op.channels};
    LACE_TRY(wrap(device, op.x, "x", &blend.x));
    LACE_TRY(wrap(device, op.y, "y", &blend.y));
    LACE_TRY(check_apart(&(call){.device = device}, blend.y, blend.x, "y and x"));
    return device->backend->blend_rows(device, &blend);
}
