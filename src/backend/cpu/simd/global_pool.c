/* Pools over each sample's sites. A maximum's `choice` is the row of x that gave it, or -1. */
#include "backend/cpu/maps/sites.h"
#include "backend/cpu/simd/slots.h"
#include "backend/cpu/simd/spans.h"

typedef struct members {
    int64_t first, count;
} members;

/* The rows of x that a row of y reduces: the sample's own, or else the background. */
static members members_of(const lace_pooling *pooling, int64_t sample) {
    const lace_sites *sites = pooling->sites;
    const int64_t first = lace_sample_begins(sites, sample);
    const int64_t count = lace_sample_begins(sites, sample + 1) - first;
    return count ? (members){first, count}
                 : (members){sites->count, pooling->x.rows - sites->count};
}

static float share_of(const lace_pooling *pooling, members rows) {
    return pooling->reduction == LACE_REDUCE_AVG && rows.count ? 1.0F / (float)rows.count : 1.0F;
}

static void pool_samples(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const lace_pooling *pooling = context;
    const int32_t channels = pooling->x.channels;
    for (int64_t sample = begin; sample < end; sample++) {
        const members rows = members_of(pooling, sample);
        float *y = lace_row_of(pooling->y, sample);
        if (pooling->reduction == LACE_REDUCE_MAX) {
            take_maximum(pooling->x.data, channels, NULL, (int32_t)rows.first, rows.count, y,
                         pooling->choice ? pooling->choice + sample * channels : NULL);
            continue;
        }
        zero_span(y, channels);
        add_up_many(
            (lace_rows){lace_row_of(pooling->x, rows.first), channels, rows.count, channels}, NULL,
            y);
        scale_span(y, y, channels, share_of(pooling, rows));
    }
}

static lace_status forward(lace_device *device, const lace_pooling *pooling) {
    const int64_t samples = pooling->y.rows;
    lace_pass(device, samples, (pooling->x.rows / (samples + 1) + 1) * pooling->x.channels,
              pool_samples, (void *)pooling);
    return LACE_OK;
}

typedef struct unpooling {
    const lace_pooling *pooling;
    const lace_gradients *gradients;
} unpooling;

LACE_KERNEL void pass_back(const unpooling *job, int64_t sample, int64_t row, float share,
                           bool accumulate) {
    const lace_pooling *pooling = job->pooling;
    const int64_t channels = pooling->x.channels;
    const bool chosen = pooling->reduction == LACE_REDUCE_MAX;
    pass_pooled(lace_row_of(job->gradients->dx, row), lace_row_of(job->gradients->dy, sample),
                channels, chosen ? pooling->choice + sample * channels : NULL, (int32_t)row, share,
                accumulate);
}

static void unpool_rows(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const unpooling *job = context;
    for (int64_t row = begin; row < end;) {
        const int64_t sample = lace_sample_of_row(job->pooling->sites, row);
        const members rows = members_of(job->pooling, sample);
        const float share = share_of(job->pooling, rows);
        for (; row < LACE_MIN(rows.first + rows.count, end); row++)
            pass_back(job, sample, row, share, job->gradients->accumulate);
    }
}

static lace_status backward(lace_device *device, const lace_pooling *pooling,
                            const lace_gradients *gradients) {
    const int64_t sites = pooling->sites->count;
    unpooling job = {pooling, gradients};
    lace_pass(device, sites, pooling->x.channels, unpool_rows, &job);
    if (pooling->x.rows == sites) return LACE_OK;
    if (!gradients->accumulate) zero_span(lace_row_of(gradients->dx, sites), pooling->x.channels);
    for (int64_t sample = 0; sample < pooling->y.rows; sample++)
        if (members_of(pooling, sample).first == sites) pass_back(&job, sample, sites, 1.0F, true);
    return LACE_OK;
}

void LACE_SIMD(lace_install_global_pool)(lace_cpu_table *table) {
    table->global_pool = (lace_pool_kernels){forward, backward};
}
