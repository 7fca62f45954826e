/* Random sizes and operands, leaning toward the edges where kernels go wrong. */
#include "trial.h"

#include <string.h>

int32_t draw_int(trial *t, int32_t low, int32_t high) {
    return (int32_t)(low + lace_random_below(&t->random, (int64_t)high - low + 1));
}

bool one_in(trial *t, int32_t cases) { return draw_int(t, 1, cases) == 1; }

bool is_large(const trial *t) {
    enum { LARGE_EVERY = 16 };
    return t->index % LARGE_EVERY == LARGE_EVERY - 1;
}

int32_t draw_rows(trial *t, int32_t most) {
    enum { SMALL = 400 };
    if (is_large(t)) return draw_int(t, most / 2, most);
    if (one_in(t, 16)) return 0;
    return draw_int(t, 1, LACE_MAX(1, LACE_MIN(most, one_in(t, 6) ? 3 : SMALL)));
}

int32_t draw_aligned_channels(trial *t, int32_t most) {
    static const int32_t usual[] = {4, 8, 16, 16, 32, 32, 48, 64, 64, 96, 128, 192, 256, 384};
    int32_t choices = LACE_COUNT_OF(usual);
    while (choices > 1 && usual[choices - 1] > most) choices--;
    return LACE_MIN(most, usual[draw_int(t, 0, choices - 1)]);
}

int32_t draw_channels(trial *t, int32_t most) {
    static const int32_t odd_up_to[] = {1, 5, 20, 20, 70, 300};
    if (one_in(t, 3)) return draw_aligned_channels(t, most);
    const int32_t limit = odd_up_to[draw_int(t, 0, LACE_COUNT_OF(odd_up_to) - 1)];
    return draw_int(t, 1, LACE_MIN(most, limit));
}

lace_activation draw_activation(trial *t, lace_activation last) {
    const lace_activation activation =
        (lace_activation)draw_int(t, LACE_IDENTITY, one_in(t, 4) ? LACE_RELU : (int32_t)last);
    describe(t, " activation=%d", activation);
    return activation;
}

lace_subset draw_subset(trial *t, int32_t count, bool partial) {
    if (!partial) return (lace_subset){count, count, NULL};
    const int32_t total = count + draw_int(t, 0, count + 2);
    int32_t *index = host_array(t, count, sizeof *index);
    for (int32_t channel = 0, kept = 0; kept < count; channel++)
        if (draw_int(t, 1, total - channel) <= count - kept) index[kept++] = channel;
    describe(t, " subset=%d/%d", count, total);
    return (lace_subset){count, total, input_bytes(t, index, (size_t)count * sizeof *index)};
}

double nudge_direction(int64_t element) {
    lace_random random = {(uint64_t)element};
    return lace_random_between(&random, -1.0, 1.0);
}

float *draw_values(trial *t, const char *name, int64_t count, double low, double high) {
    const bool nudged = t->nudged && strcmp(t->nudged, name) == 0;
    float *values = host_array(t, count, sizeof *values);
    for (int64_t i = 0; i < count; i++) {
        const double nudge = nudged ? t->step * (high - low) * nudge_direction(i) : 0.0;
        values[i] =
            round_to(t->precision, (float)(lace_random_between(&t->random, low, high) + nudge));
    }
    if (nudged) t->spread = high - low;
    return values;
}

const float *draw_floats(trial *t, const char *name, int64_t count, double low, double high) {
    return input_bytes(t, draw_values(t, name, count, low, high), (size_t)count * sizeof(float));
}

lace_matrix draw_matrix(trial *t, const char *name, int64_t rows, int32_t channels) {
    return input_matrix(t, draw_values(t, name, rows * channels, -1.5, 1.5), rows, channels);
}

lace_norm_weights draw_norm_weights(trial *t, int32_t channels, float eps) {
    const size_t bytes = (size_t)channels * sizeof(float);
    lace_norm_weights weights = {.eps = eps};
    weights.scale = draw_floats(t, "scale", channels, -1.5, 1.5);
    weights.shift = draw_floats(t, "shift", channels, -1.0, 1.0);
    weights.running_mean = changing_bytes(t, draw_values(t, "mean", channels, -1.0, 1.0), bytes);
    weights.running_var = changing_bytes(t, draw_values(t, "variance", channels, 0.5, 2.0), bytes);
    return weights;
}

lace_gradients draw_gradients(trial *t, lace_matrix x, lace_matrix y, bool optional) {
    lace_gradients gradients = {.dx = {NULL, x.rows, x.channels}};
    gradients.dy = changing_matrix(t, draw_values(t, "dy", y.rows * y.channels, -1.5, 1.5), y.rows,
                                   y.channels);
    record_matrix(t, "dy", gradients.dy, EXACT);
    if (optional && one_in(t, 6)) {
        describe(t, " no-dx");
    } else if (!t->differencing && one_in(t, 3)) {
        describe(t, " accumulate");
        gradients.accumulate = true;
        gradients.dx = changing_matrix(t, draw_values(t, "dx", x.rows * x.channels, -1.0, 1.0),
                                       x.rows, x.channels);
    } else {
        gradients.dx = output_matrix(t, x.rows, x.channels);
    }
    return gradients;
}

lace_matrix agreed_output(trial *t, lace_matrix y) {
    const record *output = find_record(t->expected ? t->expected : t, "y");
    float *values = host_array(t, output->count, sizeof *values);
    for (int64_t i = 0; i < output->count; i++)
        values[i] = round_to(t->precision, (float)output->values[i]);
    return input_matrix(t, values, y.rows, y.channels);
}
