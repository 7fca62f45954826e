/* The losses, one item at a time. */
#include "backend/lovasz.h"
#include "backend/ref/ref.h"

#include <string.h>

static double target_of(const lace_loss *loss, int64_t item, int32_t channel) {
    if (!loss->labels) return loss->targets[item * loss->x.channels + channel];
    if (loss->x.channels == 1 && loss->kind != LACE_LOSS_SOFTMAX) return loss->labels[item];
    return loss->labels[item] == channel;
}

static int32_t predicted_label(const lace_loss *loss, const float *x) {
    if (loss->x.channels == 1 && loss->kind != LACE_LOSS_SOFTMAX)
        return x[0] > (loss->kind == LACE_LOSS_SIGMOID ? 0.0F : 0.5F);
    int32_t best = 0;
    for (int32_t c = 1; c < loss->x.channels; c++)
        if (x[c] > x[best]) best = c;
    return best;
}

/* Each of these gives an item's loss, and adds `factor` times its gradient to dx. */

static double softmax_loss(const lace_loss *loss, int64_t item, const float *x, double factor,
                           double *dx) {
    const double largest = x[predicted_label(loss, x)];
    double sum = 0.0;
    for (int32_t c = 0; c < loss->x.channels; c++) sum += exp(x[c] - largest);
    for (int32_t c = 0; c < loss->x.channels; c++)
        dx[c] += factor * (exp(x[c] - largest) / sum - target_of(loss, item, c));
    /* NOLINTNEXTLINE(*.NullDereference): a softmax loss has labels */
    return log(sum) + largest - x[loss->labels[item]];
}

static double channelwise_loss(const lace_loss *loss, int64_t item, const float *values,
                               double factor, double *dx) {
    const int32_t channels = loss->x.channels;
    double sum = 0.0;
    for (int32_t c = 0; c < channels; c++) {
        const double x = values[c];
        const double target = target_of(loss, item, c);
        if (loss->kind == LACE_LOSS_SIGMOID) {
            sum += fmax(x, 0.0) - target * x + log1p(exp(-fabs(x)));
            dx[c] += factor * (1.0 / (1.0 + exp(-x)) - target) / channels;
        } else {
            sum += (x - target) * (x - target);
            dx[c] += factor * 2.0 * (x - target) / channels;
        }
    }
    return sum / channels;
}

void lace_ref_score_item(const lace_loss *loss, int64_t item, const float *x, double *dx) {
    if (loss->labels && loss->labels[item] < 0) return;
    lace_tally *tally = loss->tally;
    const double weight = loss->weights ? loss->weights[item] : 1.0;
    const double factor = weight * loss->factor * tally->loss_scale;
    tally->loss +=
        weight * (loss->kind == LACE_LOSS_SOFTMAX ? softmax_loss(loss, item, x, factor, dx)
                                                  : channelwise_loss(loss, item, x, factor, dx));
    tally->weight += weight;
    tally->items += 1.0;
    if (loss->labels && loss->labels[item] != predicted_label(loss, x)) tally->mistakes += 1.0;
}

lace_status lace_ref_loss(lace_device *device, const lace_loss *loss) {
    const lace_merge *merge = loss->merge;
    double *dx;
    LACE_TAKE(&device->memory, dx, loss->x.channels);
    for (int64_t row = 0; row < loss->x.rows; row++) {
        const float *x = lace_ref_row(loss->x, row);
        memset(dx, 0, (size_t)loss->x.channels * sizeof *dx);
        if (!merge && row < loss->items) lace_ref_score_item(loss, row, x, dx);
        if (merge && row < loss->sites)
            for (int32_t i = merge->first[row]; i < merge->first[row + 1]; i++)
                lace_ref_score_item(loss, merge->members[i], x, dx);
        if (loss->dx.data) lace_ref_store(lace_ref_row(loss->dx, row), dx, loss->x.channels, false);
    }
    lace_pool_give(&device->memory, dx);
    return LACE_OK;
}

lace_status lace_ref_lovasz_step(lace_device *device, const lace_lovasz *work) {
    (void)device;
    for (int64_t task = 0; task < work->tasks; task++) lace_lovasz_run(work, task);
    return LACE_OK;
}
