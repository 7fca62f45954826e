/* Flattening and its adjoint: a transposition of each sample, a square of vectors at a time. */
#include "backend/cpu/simd/slots.h"
#include "backend/cpu/simd/spans.h"
#include "backend/ref/ref.h"

typedef struct transposing {
    lace_matrix field, flat;
    int64_t volume, background; /* the field's row, or -1 */
    int32_t *places;            /* NULL if the sites are full */
    float *sums;                /* backward: [flat rows, channels] of the background's gradient */
} transposing;

/* Lists the rows that some places of a sample hold, with `background` for that of the field. */
LACE_KERNEL void list_rows(const transposing *job, int64_t first, int64_t count, float *background,
                           float **rows) {
    for (int64_t i = 0; i < count; i++) {
        const int64_t row = job->places ? job->places[first + i] : first + i;
        const bool active = row >= 0 && (job->background < 0 || row < job->background);
        rows[i] = active ? lace_row_of(job->field, row) : background;
    }
}

static void transpose_samples(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const transposing job = *(const transposing *)context;
    const int64_t channels = job.field.channels;
    float *background = job.background < 0 ? NULL : lace_row_of(job.field, job.background);
    for (int64_t sample = begin; sample < end; sample++) {
        if (job.sums && background) {
            background = job.sums + sample * channels;
            zero_span(background, channels);
        }
        for (int64_t place = 0; place < job.volume; place += LACE_LANES) {
            const int64_t count = LACE_MIN(LACE_LANES, job.volume - place);
            float *rows[LACE_LANES] = {0}, *flat = lace_row_of(job.flat, sample) + place;
            list_rows(&job, sample * job.volume + place, count, background, rows);
            if (job.sums)
                columns_to_rows(flat, job.volume, channels, rows, count, background);
            else
                rows_to_columns(rows, count, channels, flat, job.volume);
        }
    }
}

static lace_status transpose(lace_device *device, const lace_flattening *flattening, float *sums) {
    const lace_sites *sites = flattening->sites;
    transposing job = {flattening->field, flattening->flat, lace_field_volume(&sites->field),
                       lace_ref_background(flattening->field, sites->count), .sums = sums};
    if (!sites->full) LACE_TRY(lace_ref_take_places(device, flattening, &job.places));
    lace_pass(device, job.flat.rows, 2 * (int64_t)job.flat.channels, transpose_samples, &job);
    lace_pool_give(&device->memory, job.places);
    return LACE_OK;
}

static lace_status flatten(lace_device *device, const lace_flattening *flattening) {
    return transpose(device, flattening, NULL);
}

static lace_status unflatten(lace_device *device, const lace_flattening *flattening) {
    const lace_matrix field = flattening->field;
    lace_rows sums = {NULL, field.channels, flattening->flat.rows, field.channels};
    LACE_TAKE(&device->memory, sums.data, sums.count * sums.stride);
    LACE_TRY(transpose(device, flattening, sums.data));
    if (field.rows > flattening->sites->count) {
        zero_span(lace_row_of(field, field.rows - 1), field.channels);
        add_up_many(sums, NULL, lace_row_of(field, field.rows - 1));
    }
    lace_pool_give(&device->memory, sums.data);
    return LACE_OK;
}

void LACE_SIMD(lace_install_flatten)(lace_cpu_table *table) {
    table->backend.flatten = flatten;
    table->backend.unflatten = unflatten;
}
