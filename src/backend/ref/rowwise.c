/* Arithmetic between two tensors, and norms within a row or a sample. */
#include "backend/rowwise.h"

#include "backend/ref/ref.h"

static double spread_value(lace_matrix matrix, int64_t row, int64_t channel) {
    return matrix.data ? lace_ref_row(matrix, row)[matrix.channels == 1 ? 0 : channel] : 0;
}

lace_status lace_ref_arithmetic(lace_device *device, const lace_arithmetic *job) {
    (void)device;
    const int32_t terms = lace_arithmetic_channels(job) / job->result.channels;
    for (int64_t row = 0; row < job->result.rows; row++)
        for (int32_t channel = 0; channel < job->result.channels; channel++) {
            double sum = 0;
            for (int32_t c = channel; c < channel + terms; c++) {
                const double a = spread_value(job->a, row, c), b = spread_value(job->b, row, c);
                const double dy = spread_value(job->dy, row, c);
                sum += LACE_ARITHMETIC_TERM(*job, a, b, dy);
            }
            lace_ref_store(lace_ref_row(job->result, row) + channel, &sum, 1, job->accumulate);
        }
    return LACE_OK;
}

#define EACH_VALUE(block)                                                                          \
    for (int64_t row = (block).first_row; row < (block).end_row; row++)                            \
        for (int64_t c = (block).first_channel; c < (block).first_channel + (block).width; c++)

/* Gives 1 / the deviation. */
static double measure(const lace_row_norm *norm, lace_norm_block block, double *mean) {
    const double count = (double)lace_block_values(block);
    double sum = 0, squares = 0;
    EACH_VALUE(block) sum += lace_ref_row(norm->x, row)[c];
    *mean = sum / count;
    EACH_VALUE(block) squares += pow(lace_ref_row(norm->x, row)[c] - *mean, 2);
    return 1 / sqrt(squares / count + norm->eps);
}

lace_status lace_ref_row_norm_forward(lace_device *device, const lace_row_norm *norm) {
    (void)device;
    for (int64_t i = 0; i < lace_norm_units(norm) * norm->groups; i++) {
        const lace_norm_block block = lace_norm_block_of(norm, i / norm->groups, i % norm->groups);
        double mean = 0;
        const double factor = measure(norm, block, &mean);
        EACH_VALUE(block) {
            const double normed = (lace_ref_row(norm->x, row)[c] - mean) * factor;
            lace_ref_row(norm->y, row)[c] = (float)(normed * norm->scale[c] + norm->shift[c] +
                                                    spread_value(norm->residual, row, c));
        }
    }
    return LACE_OK;
}

static void pass_back(const lace_row_norm *norm, const lace_gradients *gradients,
                      lace_norm_block block, double *dscale, double *dshift) {
    const double count = (double)lace_block_values(block);
    double mean = 0, level = 0, tilt = 0;
    const double factor = measure(norm, block, &mean);
    EACH_VALUE(block) {
        const double normed = (lace_ref_row(norm->x, row)[c] - mean) * factor;
        const double dy = lace_ref_row(gradients->dy, row)[c];
        level += dy * norm->scale[c] / count;
        tilt += dy * norm->scale[c] * normed / count;
        dscale[c] += dy * normed;
        dshift[c] += dy;
    }
    if (!gradients->dx.data) return;
    EACH_VALUE(block) {
        const double normed = (lace_ref_row(norm->x, row)[c] - mean) * factor;
        const double dy = lace_ref_row(gradients->dy, row)[c];
        const double dx = factor * (dy * norm->scale[c] - level - tilt * normed);
        lace_ref_store(lace_ref_row(gradients->dx, row) + c, &dx, 1, gradients->accumulate);
    }
}

lace_status lace_ref_row_norm_backward(lace_device *device, const lace_row_norm *norm,
                                       const lace_gradients *gradients) {
    const int64_t channels = norm->x.channels;
    double *sums = NULL;
    LACE_TRY(lace_ref_take_zeros(device, 2 * channels, &sums));
    for (int64_t i = 0; i < lace_norm_units(norm) * norm->groups; i++)
        pass_back(norm, gradients, lace_norm_block_of(norm, i / norm->groups, i % norm->groups),
                  sums, sums + channels);
    lace_ref_store(gradients->weight, sums, channels, false);
    lace_ref_store(gradients->bias, sums + channels, channels, false);
    lace_pool_give(&device->memory, sums);
    return LACE_OK;
}
