/* Kernels that work on each row by itself: activations, sums and dropout. */
#include "backend/cpu/maps/sites.h"
#include "backend/cpu/simd/slots.h"
#include "backend/cpu/simd/spans.h"
#include "backend/dropout.h"

enum { EXP_COST = 4, DRAW_COST = 8 }; /* in moves of a float */

typedef struct adding {
    const float *a, *b; /* `b` may be NULL */
    lace_activation activation;
    float *y;
} adding;

static void add_part(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const adding *job = context;
    for (int64_t i = begin; i < end; i += LACE_STRIP_FLOATS)
        activate_span(job->a + i, job->b ? job->b + i : NULL, LACE_MIN(LACE_STRIP_FLOATS, end - i),
                      job->activation, job->y + i);
}

static lace_status add(lace_device *device, lace_matrix a, lace_matrix b,
                       lace_activation activation, lace_matrix y) {
    lace_pass(device, y.rows * y.channels, activation > LACE_VERY_LEAKY_RELU ? EXP_COST : 1,
              add_part, &(adding){a.data, b.data, activation, y.data});
    return LACE_OK;
}

static lace_status accumulate(lace_device *device, float *to, const float *from, int64_t count) {
    lace_pass(device, count, 1, add_part, &(adding){to, from, LACE_IDENTITY, to});
    return LACE_OK;
}

typedef struct activating {
    const lace_pointwise *pointwise;
    const lace_gradients *gradients;
    int64_t channels, stride, part_rows;
    float *slopes; /* PReLU's for the kept channels, and then a sum for each part: [, stride] */
} activating;

static lace_status take_slopes(lace_device *device, int64_t parts, activating *job) {
    const lace_pointwise *pointwise = job->pointwise;
    if (pointwise->activation != LACE_PRELU) return LACE_OK;
    job->stride = lace_round_up(job->channels, LACE_LINE_FLOATS);
    LACE_TAKE(&device->memory, job->slopes, (1 + parts) * job->stride);
    zero_span(job->slopes, (1 + parts) * job->stride);
    for (int32_t c = 0; c < job->channels; c++)
        job->slopes[c] = pointwise->slope[lace_subset_at(&pointwise->channels, c)];
    return LACE_OK;
}

static void activate_rows(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const activating job = *(const activating *)context;
    for (int64_t row = begin; row < end; row++) {
        const float *x = lace_row_of(job.pointwise->x, row);
        float *y = lace_row_of(job.pointwise->y, row);
        if (job.slopes) {
            LACE_EACH_VECTOR(job.channels, {
                const lace_vec value = vec_load_up_to(x + at, left);
                const lace_vec leaked = vec_load(job.slopes + at) * value;
                vec_store_up_to(y + at, vec_select(value > 0.0F, value, leaked), left);
            });
        } else {
            const double sum = exponentiate(x, job.channels, largest_of(x, job.channels), y);
            scale_span(y, y, job.channels, (float)(1.0 / sum));
        }
    }
}

static lace_status activate_forward(lace_device *device, const lace_pointwise *pointwise) {
    if (lace_activation_fuses(pointwise->activation))
        return add(device, pointwise->x, (lace_matrix){0}, pointwise->activation, pointwise->y);
    activating job = {pointwise, .channels = pointwise->x.channels};
    LACE_TRY(take_slopes(device, 0, &job));
    lace_pass(device, pointwise->x.rows, EXP_COST * job.channels, activate_rows, &job);
    lace_pool_give(&device->memory, job.slopes);
    return LACE_OK;
}

static void pass_back_values(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const lace_pointwise pointwise = *((const activating *)context)->pointwise;
    const lace_gradients gradients = *((const activating *)context)->gradients;
    const float *dy = (const float *)gradients.dy.data + begin;
    const float *x = pointwise.x.data ? (const float *)pointwise.x.data + begin : dy;
    const float *y = pointwise.y.data ? (const float *)pointwise.y.data + begin : dy;
    float *dx = (float *)gradients.dx.data + begin;
    LACE_EACH_VECTOR(end - begin, {
        const lace_vec in = vec_load_up_to(x + at, left), out = vec_load_up_to(y + at, left);
        const lace_vec slope = pointwise.activation > LACE_GAUSS
                                   ? LACE_SIMD(lace_smooth_slope)(pointwise.activation, in, out)
                                   : vec_activation_slope(pointwise.activation, in, out);
        vec_put(dx + at, slope * vec_load_up_to(dy + at, left), left, gradients.accumulate);
    });
}

LACE_KERNEL void pass_back_prelu(const activating *job, int64_t row, float *sums) {
    const lace_gradients *gradients = job->gradients;
    const float *x = lace_row_of(job->pointwise->x, row), *dy = lace_row_of(gradients->dy, row);
    float *dx = gradients->dx.data ? lace_row_of(gradients->dx, row) : NULL;
    LACE_EACH_VECTOR(job->channels, {
        const lace_vec value = vec_load_up_to(x + at, left), given = vec_load_up_to(dy + at, left);
        const lace_vec passed = vec_select(value > 0.0F, given, vec_load(job->slopes + at) * given);
        vec_put(sums + at, vec_select(value > 0.0F, vec_zero(), value * given), LACE_LANES, true);
        if (dx) vec_put(dx + at, passed, left, gradients->accumulate);
    });
}

LACE_KERNEL void pass_back_softmax(const activating *job, int64_t row) {
    const lace_gradients *gradients = job->gradients;
    const float *y = lace_row_of(job->pointwise->y, row), *dy = lace_row_of(gradients->dy, row);
    float *dx = lace_row_of(gradients->dx, row);
    lace_vec sum = vec_zero();
    LACE_EACH_VECTOR(job->channels, {
        sum = vec_fma(vec_load_up_to(dy + at, left), vec_load_up_to(y + at, left), sum);
    });
    const float expected = vec_sum(sum);
    LACE_EACH_VECTOR(job->channels, {
        const lace_vec surprise = vec_load_up_to(dy + at, left) - expected;
        vec_put(dx + at, vec_load_up_to(y + at, left) * surprise, left, gradients->accumulate);
    });
}

static void pass_back_rows(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const activating job = *(const activating *)context;
    float *sums = job.slopes ? job.slopes + (1 + begin / job.part_rows) * job.stride : NULL;
    for (int64_t row = begin; row < end; row++) {
        if (sums)
            pass_back_prelu(&job, row, sums);
        else
            pass_back_softmax(&job, row);
    }
}

static lace_status activate_backward(lace_device *device, const lace_pointwise *pointwise,
                                     const lace_gradients *gradients) {
    const lace_matrix dy = gradients->dy;
    activating job = {pointwise, gradients, dy.channels};
    if (!gradients->dx.data && pointwise->activation != LACE_PRELU) return LACE_OK;
    if (lace_activation_fuses(pointwise->activation)) {
        lace_pass(device, dy.rows * dy.channels, 1, pass_back_values, &job);
        return LACE_OK;
    }
    job.part_rows = lace_part_rows(dy.rows, lace_strip_rows(dy.channels));
    const int64_t parts = lace_divide_up(dy.rows, job.part_rows);
    LACE_TRY(take_slopes(device, parts, &job));
    lace_pass_in_parts(device, dy.rows, dy.channels, job.part_rows, pass_back_rows, &job);
    if (!job.slopes) return LACE_OK;
    zero_span(gradients->weight, dy.channels);
    add_up_many((lace_rows){job.slopes + job.stride, job.stride, parts, dy.channels}, NULL,
                gradients->weight);
    lace_pool_give(&device->memory, job.slopes);
    return LACE_OK;
}

static void drop_rows(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const lace_dropout job = *(const lace_dropout *)context;
    for (int64_t row = begin, next; row < end; row = next) {
        const int64_t sample = lace_sample_of_row(job.sites, row);
        const int64_t before = (row - lace_sample_begins(job.sites, sample)) * job.x.channels;
        const float *x = lace_row_of(job.x, row);
        float *y = lace_row_of(job.y, row);
        next = LACE_MIN(lace_sample_begins(job.sites, sample + 1), end);
        LACE_EACH_VECTOR((next - row) * job.x.channels, {
            lace_ivec kept = {0};
            LACE_UNROLL for (int i = 0; i < LACE_LANES; i++) {
                kept[i] = -(int32_t)lace_dropout_keeps(job.key, job.first_sample + sample,
                                                       before + at + i, job.rate);
            }
            const lace_vec scaled = vec_load_up_to(x + at, left) / (1.0F - job.rate);
            vec_store_up_to(y + at, vec_select(kept, scaled, vec_zero()), left);
        });
    }
}

static lace_status dropout(lace_device *device, const lace_dropout *job) {
    const int64_t sites = job->sites->count, channels = job->x.channels;
    lace_pass(device, sites, DRAW_COST * channels, drop_rows, (void *)job);
    if (job->x.rows > sites)
        put_span(lace_row_of(job->y, sites), lace_row_of(job->x, sites), channels, false);
    return LACE_OK;
}

void LACE_SIMD(lace_install_pointwise)(lace_cpu_table *table) {
    table->backend.activate_forward = activate_forward;
    table->backend.activate_backward = activate_backward;
    table->backend.add = add;
    table->backend.accumulate = accumulate;
    table->backend.dropout = dropout;
}
