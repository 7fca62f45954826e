/* Arithmetic between two tensors, and norms within a row or a sample. */
#include "backend/rowwise.h"

#include "backend/cpu/simd/slots.h"
#include "backend/cpu/simd/spans.h"

LACE_KERNEL lace_vec only_first(lace_vec a, int64_t left) {
    return vec_select(vec_first_lanes(left), a, vec_zero());
}

LACE_KERNEL lace_vec load_spread(lace_matrix matrix, int64_t row, int64_t at, int64_t left) {
    if (!matrix.data) return vec_zero();
    const float *values = lace_row_of(matrix, row);
    return matrix.channels == 1 ? vec_splat(*values) : vec_load_up_to(values + at, left);
}

static void combine_rows(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const lace_arithmetic job = *(const lace_arithmetic *)context;
    const int64_t channels = lace_arithmetic_channels(&job);
    const bool sums = job.result.channels < channels;
    for (int64_t row = begin; row < end; row++) {
        float *result = lace_row_of(job.result, row);
        lace_vec sum = vec_zero();
        for (int64_t at = 0, left = channels; left > 0; at += LACE_LANES, left -= LACE_LANES) {
            const lace_vec a = load_spread(job.a, row, at, left);
            const lace_vec b = load_spread(job.b, row, at, left);
            const lace_vec dy = load_spread(job.dy, row, at, left);
            const lace_vec term = LACE_ARITHMETIC_TERM(job, a, b, dy);
            if (sums)
                sum += only_first(term, left);
            else
                vec_put(result + at, term, left, job.accumulate);
        }
        if (sums) *result = vec_sum(sum) + (job.accumulate ? *result : 0.0F);
    }
}

static lace_status arithmetic(lace_device *device, const lace_arithmetic *job) {
    lace_pass(device, job->result.rows, lace_arithmetic_channels(job), combine_rows, (void *)job);
    return LACE_OK;
}

/* Over a row of a block: the vector at channel `at` has `left` of its values. */
#define EACH_VECTOR_OF(block)                                                                      \
    for (int64_t at = (block).first_channel, left = (block).width; left > 0;                       \
         at += LACE_LANES, left -= LACE_LANES)

LACE_KERNEL lace_vec load_at(lace_matrix matrix, int64_t row, int64_t at, int64_t left) {
    return vec_load_up_to(lace_row_of(matrix, row) + at, left);
}

/* Gives 1 / the deviation. */
static float measure(const lace_row_norm *norm, lace_norm_block block, float *mean) {
    const double share = 1.0 / (double)lace_block_values(block);
    double total = 0;
    for (int64_t row = block.first_row; row < block.end_row; row++) {
        lace_vec sum = vec_zero();
        EACH_VECTOR_OF(block) { sum += load_at(norm->x, row, at, left); }
        total += vec_sum(sum);
    }
    *mean = (float)(total * share);
    total = 0;
    for (int64_t row = block.first_row; row < block.end_row; row++) {
        lace_vec sum = vec_zero();
        EACH_VECTOR_OF(block) {
            const lace_vec off = only_first(load_at(norm->x, row, at, left) - *mean, left);
            sum = vec_fma(off, off, sum);
        }
        total += vec_sum(sum);
    }
    return 1.0F / sqrtf((float)(total * share) + norm->eps);
}

static void norm_block(const lace_row_norm *norm, lace_norm_block block) {
    float mean = 0;
    const float factor = measure(norm, block, &mean);
    for (int64_t row = block.first_row; row < block.end_row; row++) {
        EACH_VECTOR_OF(block) {
            const lace_vec y = vec_fma((load_at(norm->x, row, at, left) - mean) * factor,
                                       vec_load_up_to(norm->scale + at, left),
                                       vec_load_up_to(norm->shift + at, left));
            vec_store_up_to(lace_row_of(norm->y, row) + at,
                            y + load_spread(norm->residual, row, at, left), left);
        }
    }
}

static void norm_units(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const lace_row_norm norm = *(const lace_row_norm *)context;
    for (int64_t unit = begin; unit < end; unit++)
        for (int32_t group = 0; group < norm.groups; group++)
            norm_block(&norm, lace_norm_block_of(&norm, unit, group));
}

static int64_t unit_floats(const lace_row_norm *norm) {
    return norm->x.rows / LACE_MAX(lace_norm_units(norm), 1) * norm->x.channels;
}

static lace_status row_norm_forward(lace_device *device, const lace_row_norm *norm) {
    lace_pass(device, lace_norm_units(norm), 2 * unit_floats(norm), norm_units, (void *)norm);
    return LACE_OK;
}

typedef struct unnorming {
    const lace_row_norm *norm;
    const lace_gradients *gradients;
    int64_t part_units;
    float *sums; /* for each part, the gradients of the scale and of the shift */
} unnorming;

static void pass_back_block(const unnorming *job, lace_norm_block block, float *sums) {
    const lace_row_norm *norm = job->norm;
    const lace_gradients *gradients = job->gradients;
    float mean = 0;
    const float factor = measure(norm, block, &mean);
    double all_levels = 0, all_tilts = 0;
    for (int64_t row = block.first_row; row < block.end_row; row++) {
        lace_vec levels = vec_zero(), tilts = vec_zero();
        EACH_VECTOR_OF(block) {
            const lace_vec normed = (load_at(norm->x, row, at, left) - mean) * factor;
            const lace_vec dy = load_at(gradients->dy, row, at, left);
            const lace_vec scaled = dy * vec_load_up_to(norm->scale + at, left);
            levels += scaled;
            tilts = vec_fma(scaled, normed, tilts);
            vec_put(sums + at, dy * normed, left, true);
            vec_put(sums + norm->x.channels + at, dy, left, true);
        }
        all_levels += vec_sum(levels);
        all_tilts += vec_sum(tilts);
    }
    const double share = 1.0 / (double)lace_block_values(block);
    const float level = (float)(all_levels * share), tilt = (float)(all_tilts * share);
    for (int64_t row = block.first_row; gradients->dx.data && row < block.end_row; row++) {
        EACH_VECTOR_OF(block) {
            const lace_vec normed = (load_at(norm->x, row, at, left) - mean) * factor;
            const lace_vec scaled =
                load_at(gradients->dy, row, at, left) * vec_load_up_to(norm->scale + at, left);
            vec_put(lace_row_of(gradients->dx, row) + at, factor * (scaled - level - tilt * normed),
                    left, gradients->accumulate);
        }
    }
}

static void pass_back_units(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const unnorming *job = context;
    const int64_t channels = job->norm->x.channels;
    float *sums = job->sums + begin / job->part_units * 2 * channels;
    memset(sums, 0, 2 * (size_t)channels * sizeof *sums);
    for (int64_t unit = begin; unit < end; unit++)
        for (int32_t group = 0; group < job->norm->groups; group++)
            pass_back_block(job, lace_norm_block_of(job->norm, unit, group), sums);
}

static lace_status row_norm_backward(lace_device *device, const lace_row_norm *norm,
                                     const lace_gradients *gradients) {
    const int64_t units = lace_norm_units(norm), channels = norm->x.channels;
    unnorming job = {norm, gradients, lace_part_rows(units, lace_strip_rows(unit_floats(norm)))};
    const int64_t parts = lace_divide_up(units, job.part_units);
    LACE_TAKE(&device->memory, job.sums, parts * 2 * channels);
    lace_pass_in_parts(device, units, 4 * unit_floats(norm), job.part_units, pass_back_units, &job);
    float *const totals[] = {gradients->weight, gradients->bias};
    for (int i = 0; i < LACE_COUNT_OF(totals); i++) {
        memset(totals[i], 0, (size_t)channels * sizeof(float));
        add_up_many((lace_rows){job.sums + i * channels, 2 * channels, parts, norm->x.channels},
                    NULL, totals[i]);
    }
    lace_pool_give(&device->memory, job.sums);
    return LACE_OK;
}

void LACE_SIMD(lace_install_rowwise)(lace_cpu_table *table) {
    table->backend.arithmetic = arithmetic;
    table->backend.row_norm_forward = row_norm_forward;
    table->backend.row_norm_backward = row_norm_backward;
}
