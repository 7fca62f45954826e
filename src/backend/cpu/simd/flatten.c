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

/* For LACE_LANES places of a full set, which need no tests. The last square of channels is moved
 * back to end with them, so there must be a square's worth. */
LACE_KERNEL void transpose_whole(float *field, int64_t channels, float *flat, int64_t volume,
                                 bool backward) {
    for (int64_t first = 0; first < channels; first += LACE_LANES) {
        const int64_t c = LACE_MIN(first, channels - LACE_LANES);
        float *const rows = field + c, *const columns = flat + c * volume;
        lace_vec square[LACE_LANES];
        LACE_UNROLL for (int i = 0; i < LACE_LANES; i++) {
            square[i] = vec_load(backward ? columns + i * volume : rows + i * channels);
        }
        vec_transpose(square);
        LACE_UNROLL for (int i = 0; i < LACE_LANES; i++) {
            vec_store(backward ? rows + i * channels : columns + i * volume, square[i]);
        }
    }
}

static void transpose_full_samples(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const transposing job = *(const transposing *)context;
    for (int64_t sample = begin; sample < end; sample++) {
        for (int64_t first = 0; first < job.volume; first += LACE_LANES) {
            const int64_t place = LACE_MIN(first, job.volume - LACE_LANES);
            float *field = lace_row_of(job.field, sample * job.volume + place);
            float *flat = lace_row_of(job.flat, sample) + place;
            if (job.sums)
                transpose_whole(field, job.field.channels, flat, job.volume, true);
            else
                transpose_whole(field, job.field.channels, flat, job.volume, false);
        }
        if (job.sums) zero_span(job.sums + sample * job.field.channels, job.field.channels);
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
    const bool whole = sites->full && LACE_MIN(job.volume, job.field.channels) >= LACE_LANES;
    lace_pass(device, sites->samples, 2 * (int64_t)job.flat.channels,
              whole ? transpose_full_samples : transpose_samples, &job);
    transpose_samples(&job, sites->samples, job.flat.rows, 0);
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
