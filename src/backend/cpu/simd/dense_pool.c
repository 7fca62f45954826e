/* Pools between full sets whose windows all lie inside the field. Each tap is then a fixed distance
 * from its window's corner, and with a stride of 1 a whole line of windows is one run of floats,
 * however few the channels. A maximum's `choice` is the tap that gave it. */
#include "backend/cpu/maps/map.h"
#include "backend/cpu/simd/slots.h"
#include "backend/cpu/simd/spans.h"

typedef struct pool_job {
    const lace_pooling *pooling;
    const lace_gradients *gradients;
    int64_t x_floats, y_floats; /* of a sample */
    int64_t run, runs;          /* a sample of y is so many runs of floats */
    int32_t taps;
    int32_t *offsets, *corners; /* in a sample of x: of each tap, and of each run */
} pool_job;

static bool applies(const lace_pooling *pooling) {
    enum { LARGEST_SAMPLE = 1 << 18 }; /* threads take whole samples */
    const lace_map *map = pooling->map;
    const lace_window *window = &map->window;
    if (pooling->reduction == LACE_REDUCE_SUM || !map->fine->full || !map->coarse->full ||
        window->region_start[0] || !map->coarse->count)
        return false;
    for (int32_t axis = 0; axis < window->dims; axis++) {
        const int64_t last = (map->coarse->field.size[axis] - INT64_C(1)) * window->stride[axis] +
                             (window->kernel[axis] - INT64_C(1)) * window->dilation[axis];
        if (window->padding[axis] != 0 || last >= map->fine->field.size[axis]) return false;
    }
    const int64_t floats = map->fine->count / map->fine->samples * pooling->x.channels;
    return floats > 0 && floats <= LARGEST_SAMPLE;
}

static lace_status plan(lace_device *device, pool_job *job) {
    const lace_map *map = job->pooling->map;
    const lace_window *window = &map->window;
    const int32_t *positions = ((const lace_cpu_map *)map->own)->positions;
    const int32_t *size = map->coarse->field.size, channels = job->pooling->x.channels;
    const int32_t axes = window->dims - (window->stride[window->dims - 1] == 1);
    job->taps = map->taps;
    job->x_floats = map->fine->count / map->fine->samples * channels;
    job->y_floats = map->coarse->count / map->coarse->samples * channels;
    job->run = (int64_t)channels * (axes < window->dims ? size[axes] : 1);
    LACE_TAKE(&device->memory, job->offsets, job->taps + job->y_floats / job->run);
    job->corners = job->offsets + job->taps;
    memset(job->offsets, 0, (size_t)(job->taps + 1) * sizeof *job->offsets);
    job->runs = 1;
    for (int32_t axis = window->dims - 1, step = channels; axis >= 0; axis--) {
        for (int32_t tap = 0; tap < job->taps; tap++)
            job->offsets[tap] +=
                positions[tap * LACE_MAX_DIMS + axis] * window->dilation[axis] * step;
        const int64_t runs = job->runs * (axis < axes ? size[axis] : 1);
        for (int64_t i = job->runs; i < runs; i++)
            job->corners[i] = job->corners[i - job->runs] + window->stride[axis] * step;
        job->runs = runs;
        step *= map->fine->field.size[axis];
    }
    return LACE_OK;
}

LACE_KERNEL void pool_run(const pool_job *job, const float *x, bool maximum, float *y,
                          int32_t *choices) {
    LACE_EACH_VECTOR(job->run, {
        lace_vec result = vec_load_up_to(x + job->offsets[0] + at, left), chosen = splat_row(0);
        for (int32_t tap = 1; tap < job->taps; tap++) {
            const lace_vec value = vec_load_up_to(x + job->offsets[tap] + at, left);
            if (maximum)
                keep_larger(value, tap, &result, choices ? &chosen : NULL);
            else
                result += value;
        }
        vec_store_up_to(y + at, maximum ? result : result / (float)job->taps, left);
        if (choices) vec_store_up_to((float *)choices + at, chosen, left);
    });
}

static void pool_samples(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const pool_job job = *(const pool_job *)context;
    const lace_pooling pooling = *job.pooling;
    for (int64_t sample = begin, at = begin * job.y_floats; sample < end; sample++) {
        for (int64_t i = 0; i < job.runs; i++, at += job.run) {
            const float *x = (const float *)pooling.x.data + sample * job.x_floats + job.corners[i];
            float *y = (float *)pooling.y.data + at;
            if (pooling.reduction != LACE_REDUCE_MAX)
                pool_run(&job, x, false, y, NULL);
            else if (!pooling.choice)
                pool_run(&job, x, true, y, NULL);
            else
                pool_run(&job, x, true, y, pooling.choice + at);
        }
    }
}

static void unpool_samples(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const pool_job job = *(const pool_job *)context;
    const bool maximum = job.pooling->reduction == LACE_REDUCE_MAX;
    for (int64_t sample = begin; sample < end; sample++) {
        const float *dy = (const float *)job.gradients->dy.data + sample * job.y_floats;
        const int32_t *choices = maximum ? job.pooling->choice + sample * job.y_floats : NULL;
        float *dx = (float *)job.gradients->dx.data + sample * job.x_floats;
        if (!job.gradients->accumulate) zero_span(dx, job.x_floats);
        for (int32_t tap = 0; tap < job.taps; tap++)
            for (int64_t i = 0; i < job.runs; i++)
                pass_pooled(dx + job.corners[i] + job.offsets[tap], dy + i * job.run, job.run,
                            maximum ? choices + i * job.run : NULL, tap, 1.0F / (float)job.taps,
                            true);
    }
}

static lace_status run_pool(lace_device *device, pool_job job) {
    const lace_pooling *pooling = job.pooling;
    const int64_t fine = pooling->map->fine->count, coarse = pooling->map->coarse->count;
    LACE_TRY(plan(device, &job));
    lace_pass(device, pooling->map->fine->samples, job.y_floats * job.taps,
              job.gradients ? unpool_samples : pool_samples, &job);
    lace_pool_give(&device->memory, job.offsets);
    if (pooling->x.rows == fine) return LACE_OK;
    if (job.gradients)
        put_span(lace_row_of(job.gradients->dx, fine), lace_row_of(job.gradients->dy, coarse),
                 pooling->x.channels, job.gradients->accumulate);
    else
        put_span(lace_row_of(pooling->y, coarse), lace_row_of(pooling->x, fine),
                 pooling->x.channels, false);
    return LACE_OK;
}

static lace_status forward(lace_device *device, const lace_pooling *pooling) {
    return run_pool(device, (pool_job){pooling});
}

static lace_status backward(lace_device *device, const lace_pooling *pooling,
                            const lace_gradients *gradients) {
    return run_pool(device, (pool_job){pooling, gradients});
}

void LACE_SIMD(lace_install_dense_pool)(lace_cpu_table *table) {
    table->dense_pool = (lace_pool_kernels){forward, backward};
    table->pools_densely = applies;
}
