/* Convolutions and linear layers. */
#include "cases.h"

enum { MOST_CHANNELS = 384 };
/* Multiply-adds, counting absent taps too, that keep the reference quick. */
enum { SMALL_WORK = 1500000, LARGE_WORK = 70000000, MOST_VALUES = 400000 };
enum { CROWDED_TAPS = 1600000, CROWDED_WIDEST = 2048 };

typedef struct conv_plan {
    int32_t in, out, groups;
    bool mapped, transposed, usual, crowded, wide;
} conv_plan;

/* The same number of weights, read as PyTorch or spconv lays them out. */
static void draw_strides(trial *t, lace_filter *filter) {
    const int64_t taps = filter->taps, in = filter->in.total / filter->groups;
    const int layout = t->index % 5;
    if (filter->in.index || filter->out.index || layout > 1) return;
    filter->strides = layout ? (lace_filter_strides){1, taps, in * taps}
                             : (lace_filter_strides){in, 1, in * taps};
    describe(t, " strides=%d", layout);
}

/* Evaluation may fold a gain and a norm into the filter; training never does. */
static void draw_filter(trial *t, const conv_plan *plan, int32_t taps, bool training,
                        lace_filter *filter) {
    const bool may_drop = plan->groups == 1 && !t->differencing;
    *filter = (lace_filter){.taps = taps, .groups = plan->groups, .gain = 1.0F};
    filter->in = draw_subset(t, plan->in, may_drop && one_in(t, 6));
    filter->out = draw_subset(t, plan->out, may_drop && one_in(t, 6));
    const int64_t count = (int64_t)taps * (filter->in.total / plan->groups) * filter->out.total;
    const double limit = 2.0 / sqrt((double)taps * plan->in / plan->groups);
    filter->weight = draw_floats(t, "weight", count, -limit, limit);
    draw_strides(t, filter);
    if (!one_in(t, 4)) filter->bias = draw_floats(t, "bias", filter->out.total, -1.0, 1.0);
    if (!training && one_in(t, 2)) filter->gain = 0.75F;
    if (!training && one_in(t, 2)) filter->norm = draw_norm_weights(t, filter->out.total, 1e-5F);
    describe(t, "%s%s%s", filter->bias ? "" : " no-bias", filter->gain == 1.0F ? "" : " gain",
             filter->norm.scale ? " norm" : "");
}

/* Filters are packed several at a time, so sometimes another one goes first. */
static void pack_filter(trial *t, lace_filter *filter) {
    const conv_plan other = {.in = 3, .out = 5, .groups = 1};
    lace_filter filters[2] = {{0}, *filter};
    const int first = !t->differencing && one_in(t, 4) ? 0 : 1;
    if (first == 0) {
        describe(t, " after[");
        draw_filter(t, &other, 2, true, &filters[0]);
        describe(t, "]");
    }
    for (int i = first; i < 2; i++)
        filters[i].packed =
            output_bytes(t, t->device->backend->filter_bytes(t->device, &filters[i]));
    KERNEL(t, filters_pack, filters + first, 2 - first);
    *filter = filters[1];
}

static void run_backward(trial *t, lace_conv conv, lace_gradients gradients) {
    const lace_filter *filter = conv.filter;
    const int64_t weights =
        (int64_t)filter->taps * (filter->in.count / filter->groups) * filter->out.count;
    gradients.weight = output_floats(t, weights);
    gradients.bias = filter->bias ? output_floats(t, filter->out.count) : NULL;
    conv.residual.data = NULL;
    if (conv.activation == LACE_IDENTITY && one_in(t, 2))
        conv.y.data = NULL;
    else
        conv.y = agreed_output(t, conv.y);
    KERNEL(t, conv_backward, &conv, &gradients);
    const bool ground = conv.map && conv.map->window.ground;
    const double size = fmax(1.0, sqrt((double)filter->out.count / filter->in.count));
    record_matrix(t, "dx", gradients.dx,
                  with_background(size, conv.x.rows - ground, conv.x.channels, conv.y.rows));
    record_floats(t, "dweight", gradients.weight, weights, sum_of(conv.y.rows));
    record_floats(t, "dbias", gradients.bias, filter->out.count, sum_of(conv.y.rows));
}

/* Draws the map, if there is one, and gives x and y their sizes. */
static void draw_rows_of(trial *t, const conv_plan *plan, bool training, scene *drawn,
                         lace_conv *conv) {
    const int64_t work = plan->usual ? LARGE_WORK : (is_large(t) ? 8 : 1) * SMALL_WORK;
    const int32_t widest = LACE_MAX(plan->in, plan->out);
    const int64_t most_taps = work / ((int64_t)plan->in * (plan->out / plan->groups + 8) + 100);
    if (!plan->mapped) {
        conv->x.rows = conv->y.rows =
            draw_rows(t, (int32_t)LACE_MIN(2 * most_taps, MOST_VALUES / widest));
        describe(t, " rows=%ld", (long)conv->x.rows);
        return;
    }
    scene_request request = {(plan->transposed ? LACE_USE_TRANSPOSE : LACE_USE_CONV) |
                                 (training ? LACE_USE_BACKWARD : 0),
                             LACE_MIN(most_taps, 8 * MOST_VALUES / widest), plan->usual,
                             plan->crowded};
    request.wide = plan->wide;
    if (plan->crowded) request.most_taps = CROWDED_TAPS;
    draw_scene(t, &request, plan->crowded ? CROWDED_WIDEST : widest, drawn);
    const lace_map *map = conv->map = &drawn->map;
    conv->x.rows = (plan->transposed ? map->coarse : map->fine)->count + map->window.ground;
    conv->y.rows = (plan->transposed ? map->fine : map->coarse)->count + map->window.ground;
}

/* A third are as a ReLU leaves them, for the kernels that skip zeros. */
static lace_matrix draw_input(trial *t, int64_t rows, int32_t channels) {
    const bool rectified = !t->differencing && t->index % 3 == 1;
    float *values = draw_values(t, "x", rows * channels, -1.5, 1.5);
    for (int64_t i = 0; rectified && i < rows * channels; i++) values[i] = fmaxf(values[i], 0.0F);
    describe(t, "%s", rectified ? " rectified" : "");
    return input_matrix(t, values, rows, channels);
}

/* Once more, with features kept in bf16 where a back end of float32 can. */
static void run_mixed(trial *t, lace_conv conv) {
    if (t->device->backend->takes_bf16) {
        conv.y = output_matrix(t, conv.y.rows, conv.y.channels);
        mix_in_bf16(t, conv.filter, (lace_matrix *[]){&conv.y, &conv.x, &conv.residual}, 3);
        KERNEL(t, conv_forward, &conv);
    }
    record_matrix(t, "mixed y", conv.y, ABOUT(1.0));
}

/* Once more, with a batch norm that takes any sums that the layer has left. Its eps is large, since
 * a channel may hardly vary. */
static void run_normed(trial *t, lace_conv conv) {
    const int32_t channels = conv.y.channels;
    lace_norm norm = {.x = conv.y,
                      .y = output_matrix(t, conv.y.rows, channels),
                      .active = conv.y.rows,
                      .weights = draw_norm_weights(t, channels, 2.0F),
                      .momentum = 1.0F,
                      .training = true,
                      .saved = output_floats(t, 4 * channels + 4)};
    conv.moments = &norm.moments;
    CALL(t, conv_forward, &conv);
    KERNEL(t, norm_forward, &norm);
    lace_pool_give(&t->device->memory, norm.moments.sums);
    record_matrix(t, "normed", norm.y, ABOUT(2.0));
    record_floats(t, "mean", norm.weights.running_mean, channels, ABOUT(1.0));
    record_floats(t, "variance", norm.weights.running_var, channels, ABOUT(4.0));
}

static void run_conv(trial *t, const conv_plan *plan) {
    const bool training = t->differencing || !one_in(t, 4);
    scene drawn;
    lace_filter filter;
    lace_conv conv = {.transposed = plan->transposed, .filter = &filter};
    describe(t, " %d>%d groups=%d%s", plan->in, plan->out, plan->groups,
             plan->transposed ? " transposed" : "");
    draw_rows_of(t, plan, training, &drawn, &conv);
    draw_filter(t, plan, conv.map ? conv.map->taps : 1, training, &filter);
    conv.activation = draw_activation(t, training ? LACE_SOFTSIGN : LACE_RELU6);
    conv.x = draw_input(t, conv.x.rows, plan->in);
    conv.y = output_matrix(t, conv.y.rows, plan->out);
    if (one_in(t, training ? 8 : 2)) {
        describe(t, " residual");
        conv.residual = draw_matrix(t, "residual", conv.y.rows, plan->out);
    }
    lace_gradients gradients = {0};
    if (training) gradients = draw_gradients(t, conv.x, conv.y, true);
    filter.input_gradient = gradients.dx.data != NULL;
    pack_filter(t, &filter);
    KERNEL(t, conv_forward, &conv);
    record_matrix(t, "y", conv.y, ABOUT(1.0));
    if (t->precision == LACE_PRECISION_BF16 && !(conv.map && conv.map->window.ground))
        run_mixed(t, conv);
    if (training) run_backward(t, conv, gradients);
    if (t->differencing || t->index % 2) return;
    conv.activation = LACE_IDENTITY;
    run_normed(t, conv);
}

static conv_plan draw_plan(trial *t) {
    conv_plan plan = {.groups = 1, .mapped = true};
    plan.in = draw_channels(t, MOST_CHANNELS);
    plan.out = draw_channels(t, MOST_CHANNELS);
    return plan;
}

void case_conv(trial *t) {
    const conv_plan plan = draw_plan(t);
    run_conv(t, &plan);
}

/* The layers of real networks, with enough sites for many tiles. */
void case_conv_large(trial *t) {
    static const int32_t widths[][2] = {{4, 32},  {16, 16}, {32, 32},   {32, 64},   {64, 64},
                                        {48, 96}, {96, 96}, {128, 128}, {192, 128}, {256, 256},
                                        {1, 16},  {64, 32}, {8, 24},    {128, 96},  {35, 67}};
    const int32_t *width = widths[t->index % LACE_COUNT_OF(widths)];
    const conv_plan plan = {width[0], width[1], 1, true, one_in(t, 5), true};
    run_conv(t, &plan);
}

/* Narrow layers on a map that is said to serve wide ones too, and has so many sites that a back end
 * derives every layout it has. */
void case_conv_crowded(trial *t) {
    conv_plan plan = {draw_int(t, 1, 12), draw_int(t, 1, 12), 1, true, one_in(t, 4), true, true};
    plan.wide = t->index % 4 == 3;
    if (plan.wide) plan.groups = plan.out = plan.in;
    run_conv(t, &plan);
}

void case_conv_transposed(trial *t) {
    conv_plan plan = draw_plan(t);
    plan.transposed = true;
    run_conv(t, &plan);
}

void case_conv_grouped(trial *t) {
    const bool depthwise = one_in(t, 2);
    conv_plan plan = {.mapped = !one_in(t, 10)};
    plan.wide = depthwise && !t->differencing && !one_in(t, 3);
    plan.transposed = plan.mapped && one_in(t, 5);
    plan.groups =
        1 + (depthwise ? draw_aligned_channels(t, 128) - draw_int(t, 1, 2) : draw_int(t, 1, 4));
    plan.in = plan.groups * (depthwise ? 1 : draw_channels(t, 32));
    plan.out = plan.groups * (depthwise ? 1 + one_in(t, 4) : draw_channels(t, 32));
    if (!depthwise && one_in(t, 2)) { /* as a detector's head, or its gradient */
        plan.groups = draw_int(t, 2, 11);
        const int32_t wide = plan.groups * 32 * draw_int(t, 1, 2),
                      narrow = plan.groups * draw_int(t, 1, 8);
        plan.in = one_in(t, 4) ? narrow : wide;
        plan.out = wide + narrow - plan.in;
    }
    run_conv(t, &plan);
}

void case_linear(trial *t) {
    conv_plan plan = draw_plan(t);
    plan.mapped = false;
    if (one_in(t, 8)) *(one_in(t, 2) ? &plan.in : &plan.out) = draw_int(t, 500, 3000);
    run_conv(t, &plan);
}
