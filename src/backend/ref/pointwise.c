/* Kernels that work on each row by itself: activations, sums and dropout. */
#include "backend/dropout.h"
#include "backend/ref/ref.h"

static float prelu_slope(const lace_pointwise *pointwise, int32_t channel) {
    return pointwise->slope[lace_subset_at(&pointwise->channels, channel)];
}

static void softmax(const float *x, int32_t channels, float *y) {
    double largest = -INFINITY;
    double sum = 0.0;
    for (int32_t c = 0; c < channels; c++) largest = fmax(largest, x[c]);
    for (int32_t c = 0; c < channels; c++) sum += exp(x[c] - largest);
    for (int32_t c = 0; c < channels; c++) y[c] = (float)(exp(x[c] - largest) / sum);
}

lace_status lace_ref_activate_forward(lace_device *device, const lace_pointwise *pointwise) {
    (void)device;
    const int32_t channels = pointwise->x.channels;
    for (int64_t row = 0; row < pointwise->x.rows; row++) {
        const float *x = lace_ref_row(pointwise->x, row);
        float *y = lace_ref_row(pointwise->y, row);
        if (pointwise->activation == LACE_SOFTMAX) {
            softmax(x, channels, y);
        } else if (pointwise->activation == LACE_PRELU) {
            for (int32_t c = 0; c < channels; c++)
                y[c] = x[c] > 0.0F ? x[c] : prelu_slope(pointwise, c) * x[c];
        } else {
            for (int32_t c = 0; c < channels; c++)
                y[c] = lace_activate(pointwise->activation, x[c]);
        }
    }
    return LACE_OK;
}

static float value_or_zero(lace_matrix matrix, int64_t element) {
    return matrix.data ? ((const float *)matrix.data)[element] : 0.0F;
}

double lace_ref_gradient_before(lace_activation activation, lace_matrix y, lace_matrix dy,
                                int64_t element) {
    const double slope = lace_activation_slope(activation, 0.0F, value_or_zero(y, element));
    return slope * value_or_zero(dy, element);
}

/* Writes one row's input gradient, and adds to the gradient of PReLU's slopes. */
static void backward_row(const lace_pointwise *pointwise, lace_matrix gradient, int64_t row,
                         double *dx, double *slope_sums) {
    const int32_t channels = gradient.channels;
    const float *dy = lace_ref_row(gradient, row);
    double expected = 0.0;
    for (int32_t c = 0; pointwise->activation == LACE_SOFTMAX && c < channels; c++)
        expected += (double)dy[c] * lace_ref_row(pointwise->y, row)[c];
    for (int32_t c = 0; c < channels; c++) {
        const float x = value_or_zero(pointwise->x, row * channels + c);
        const float y = value_or_zero(pointwise->y, row * channels + c);
        if (pointwise->activation == LACE_SOFTMAX) {
            dx[c] = y * (dy[c] - expected);
        } else if (pointwise->activation == LACE_PRELU) {
            dx[c] = (x > 0.0F ? 1.0 : prelu_slope(pointwise, c)) * dy[c];
            slope_sums[c] += x > 0.0F ? 0.0 : (double)x * dy[c];
        } else {
            dx[c] = (double)lace_any_activation_slope(pointwise->activation, x, y) * dy[c];
        }
    }
}

lace_status lace_ref_activate_backward(lace_device *device, const lace_pointwise *pointwise,
                                       const lace_gradients *gradients) {
    const int64_t channels = gradients->dy.channels;
    double *dx;
    LACE_TRY(lace_ref_take_zeros(device, 2 * channels, &dx));
    double *slope_sums = dx + channels;
    for (int64_t row = 0; row < gradients->dy.rows; row++) {
        backward_row(pointwise, gradients->dy, row, dx, slope_sums);
        if (gradients->dx.data)
            lace_ref_store(lace_ref_row(gradients->dx, row), dx, channels, gradients->accumulate);
    }
    if (pointwise->activation == LACE_PRELU)
        lace_ref_store(gradients->weight, slope_sums, channels, false);
    lace_pool_give(&device->memory, dx);
    return LACE_OK;
}

lace_status lace_ref_add(lace_device *device, lace_matrix a, lace_matrix b,
                         lace_activation activation, lace_matrix y) {
    (void)device;
    for (int64_t row = 0; row < y.rows; row++)
        for (int32_t c = 0; c < y.channels; c++)
            lace_ref_row(y, row)[c] =
                lace_activate(activation, lace_ref_row(a, row)[c] + lace_ref_row(b, row)[c]);
    return LACE_OK;
}

lace_status lace_ref_dropout(lace_device *device, const lace_dropout *dropout) {
    const int64_t channels = dropout->x.channels;
    const float *x = dropout->x.data;
    float *y = dropout->y.data;
    int64_t *first;
    LACE_TRY(lace_ref_take_sample_rows(device, dropout->sites, &first));
    for (int32_t sample = 0; sample < dropout->sites->samples; sample++) {
        const int64_t start = first[sample] * channels;
        for (int64_t i = start; i < first[sample + 1] * channels; i++) {
            const bool kept = lace_dropout_keeps(dropout->key, dropout->first_sample + sample,
                                                 i - start, dropout->rate);
            y[i] = kept ? x[i] / (1.0F - dropout->rate) : 0.0F;
        }
    }
    for (int64_t i = dropout->sites->count * channels; i < dropout->x.rows * channels; i++)
        y[i] = x[i];
    lace_pool_give(&device->memory, first);
    return LACE_OK;
}
