/* Activations, sums, dropout and batch normalisation. */
#include "cases.h"

enum { MOST_VALUES = 200000 };

static lace_matrix draw_shape(trial *t) {
    lace_matrix shape = {.channels =
                             one_in(t, 16) ? draw_int(t, 500, 4000) : draw_channels(t, 300)};
    shape.rows = draw_rows(t, (is_large(t) ? MOST_VALUES : MOST_VALUES / 10) / shape.channels);
    describe(t, " rows=%ld channels=%d", (long)shape.rows, shape.channels);
    return shape;
}

/* Values at the kink, and far enough out to overflow a careless exponential. */
static void add_extremes(trial *t, float *values, int64_t count, bool with_nan) {
    static const float extremes[] = {0.0F, 0x1p-12F, -0x1p-12F, 12.0F, -12.0F, 96.0F, -96.0F, NAN};
    const int32_t choices = LACE_COUNT_OF(extremes) - (with_nan ? 0 : 1);
    describe(t, with_nan ? " extremes+nan" : " extremes");
    for (int64_t i = 0; i < count; i++)
        if (one_in(t, 30)) values[i] = extremes[draw_int(t, 0, choices - 1)];
}

static void activate_backward(trial *t, lace_pointwise pointwise) {
    const lace_activation activation = pointwise.activation;
    lace_gradients gradients = draw_gradients(t, pointwise.x, pointwise.y, false);
    if (!gradients.accumulate && one_in(t, 2)) {
        describe(t, " in-place");
        gradients.dx = gradients.dy;
    }
    if (activation == LACE_PRELU) gradients.weight = output_floats(t, pointwise.x.channels);
    pointwise.y = agreed_output(t, pointwise.y);
    if (lace_activation_fuses_backward(activation) || activation == LACE_SOFTMAX)
        pointwise.x.data = NULL;
    KERNEL(t, activate_backward, &pointwise, &gradients);
    record_matrix(t, "dx", gradients.dx, ABOUT(0.2));
    record_floats(t, "dslope", gradients.weight, pointwise.x.channels, sum_of(pointwise.x.rows));
}

void case_activate(trial *t) {
    const bool training = t->differencing || !one_in(t, 4);
    const lace_matrix shape = draw_shape(t);
    const int64_t count = shape.rows * shape.channels;
    lace_pointwise pointwise = {(lace_activation)(t->index % (LACE_SOFTMAX + 1))};
    describe(t, " activation=%d", pointwise.activation);
    const bool prelu = pointwise.activation == LACE_PRELU;
    pointwise.channels = draw_subset(t, shape.channels, prelu && !t->differencing && one_in(t, 2));
    if (prelu) pointwise.slope = draw_floats(t, "slope", pointwise.channels.total, -0.5, 1.5);
    float *x = draw_values(t, "x", count, -3.0, 3.0);
    const bool bounded = pointwise.activation != LACE_EXP;
    if (!t->differencing && one_in(t, 2) && bounded) add_extremes(t, x, count, !training);
    pointwise.x = input_matrix(t, x, shape.rows, shape.channels);
    pointwise.y = output_matrix(t, shape.rows, shape.channels);
    KERNEL(t, activate_forward, &pointwise);
    record_matrix(t, "y", pointwise.y, ABOUT(0.05));
    if (training) activate_backward(t, pointwise);
}

void case_add(trial *t) {
    const lace_matrix shape = draw_shape(t);
    const lace_activation activation = draw_activation(t, LACE_EXP);
    const bool in_place = one_in(t, 2);
    const float *values = draw_values(t, "a", shape.rows * shape.channels, -2.0, 2.0);
    const lace_matrix a =
        (in_place ? changing_matrix : input_matrix)(t, values, shape.rows, shape.channels);
    const lace_matrix b = draw_matrix(t, "b", shape.rows, shape.channels);
    const lace_matrix y = in_place ? a : output_matrix(t, shape.rows, shape.channels);
    KERNEL(t, add, a, b, activation, y);
    record_matrix(t, "y", y, ABOUT(0.5));
}

void case_dropout(trial *t) {
    const int32_t channels = draw_channels(t, 300);
    lace_sites sites;
    draw_sites(t, draw_field_kind(t), MOST_VALUES / (channels + 10), &sites);
    lace_dropout dropout = {&sites, .rate = 0.1F * (float)draw_int(t, 0, 9)};
    dropout.key = lace_key(t->random.key, 0);
    dropout.first_sample = draw_int(t, 0, 3);
    dropout.x = draw_matrix(t, "x", sites.count + one_in(t, 2), channels);
    dropout.y = output_matrix(t, dropout.x.rows, channels);
    describe(t, " rows=%ld channels=%d rate=%g", (long)dropout.x.rows, channels, dropout.rate);
    KERNEL(t, dropout, &dropout);
    record_matrix(t, "y", dropout.y, ABOUT(0.1));

    dropout.x = draw_matrix(t, "dy", dropout.x.rows, channels);
    record_matrix(t, "dy", dropout.x, EXACT);
    KERNEL(t, dropout, &dropout);
    record_matrix(t, "dx", dropout.y, ABOUT(0.1));
}

/* Stands for a second process that holds the very same rows. */
static lace_status share_with_twin(void *context, double *values, int64_t count) {
    trial *t = context;
    double *host = download(t, values, (size_t)count * sizeof *values);
    for (int64_t i = 0; i < count; i++) host[i] *= 2.0;
    return t->device->backend->upload(t->device, values, host, (size_t)count * sizeof *values);
}

/* Whether the reference's y is far enough from 0 for every back end to find the same sides. A
 * ReLU's zeros do not tell. */
static bool is_off_kink(const trial *t) {
    const record *y = find_record(t->expected ? t->expected : t, "y");
    for (int64_t i = 0; i < y->count; i++)
        if (fabs(y->values[i]) < 1e-5) return false;
    return true;
}

static void norm_backward(trial *t, lace_norm norm) {
    const int32_t channels = norm.x.channels;
    lace_gradients gradients = draw_gradients(t, norm.x, norm.y, true);
    gradients.weight = output_floats(t, channels);
    gradients.bias = output_floats(t, channels);
    const bool needs_no_y =
        norm.activation == LACE_IDENTITY ||
        (norm.activation <= LACE_VERY_LEAKY_RELU && !norm.residual.data && is_off_kink(t));
    if (one_in(t, 2) && needs_no_y)
        norm.y.data = NULL;
    else
        norm.y = agreed_output(t, norm.y);
    KERNEL(t, norm_backward, &norm, &gradients);
    if (!norm.y.data) record_matrix(t, "unchanged dy", gradients.dy, EXACT);
    record_matrix(t, "dx", gradients.dx, ABOUT(2.0));
    record_floats(t, "dscale", gradients.weight, channels, sum_of(4 * norm.x.rows));
    record_floats(t, "dshift", gradients.bias, channels, sum_of(norm.x.rows));
    if (norm.residual.data) record_matrix(t, "dresidual", gradients.dy, ABOUT(0.5));
}

void case_norm(trial *t) {
    enum { FEW_ROWS = 16 };
    const lace_sharing sharing = {share_with_twin, t};
    const lace_matrix shape = draw_shape(t);
    const int32_t channels = shape.channels;
    const int64_t rows = shape.rows + one_in(t, 2);
    lace_norm norm = {.active = shape.rows, .momentum = 0.25F};
    norm.training = t->differencing || !one_in(t, 4);
    norm.activation = draw_activation(t, norm.training ? LACE_SOFTSIGN : LACE_RELU6);
    /* A few values can lie so close together that only a larger eps keeps the result well posed. */
    norm.weights = draw_norm_weights(t, channels, shape.rows < FEW_ROWS ? 0.2F : 1e-5F);
    /* A mean far from zero defeats a variance taken from float32 sums of squares. */
    const bool far = norm.training && shape.rows >= FEW_ROWS && !t->differencing && one_in(t, 4);
    const double mean = far ? 12.0 : 0.3;
    norm.x = input_matrix(t, draw_values(t, "x", rows * channels, mean - 1.5, mean + 1.5), rows,
                          channels);
    norm.y = output_matrix(t, rows, channels);
    if (one_in(t, 2)) norm.residual = draw_matrix(t, "residual", rows, channels);
    if (norm.training) norm.saved = output_floats(t, 4 * channels + 4);
    if (norm.training && one_in(t, 4)) norm.sharing = &sharing;
    describe(t, " mean=%g%s%s%s%s", mean, rows > shape.rows ? " ground" : "",
             norm.training ? " training" : "", norm.residual.data ? " residual" : "",
             norm.sharing ? " shared" : "");
    KERNEL(t, norm_forward, &norm);
    record_matrix(t, "y", norm.y, ABOUT(1.0));
    if (norm.training) {
        lace_norm again = norm;
        again.y = output_matrix(t, rows, channels);
        KERNEL(t, norm_repeat, &again);
        record_matrix(t, "y again", again.y, ABOUT(1.0));
        norm_backward(t, norm);
    }
    record_floats(t, "running_mean", norm.weights.running_mean, channels, ABOUT(1.0));
    record_floats(t, "running_var", norm.weights.running_var, channels, ABOUT(1.0));
}
