/* Kernels that move values from one layout to another. */
#include "backend/ref/ref.h"

#include "backend/rows.h"

void lace_ref_reduce_segments(const lace_segment_reduce *job, int64_t begin, int64_t end) {
    const lace_merge merge = job->merge ? *job->merge : (lace_merge){0};
    for (int64_t row = begin; row < end; row++)
        for (int32_t c = 0; c < job->y.channels; c++) {
            int32_t choice = 0;
            lace_ref_row(job->y, row)[c] = lace_segment_value(job, &merge, row, c, &choice);
            if (job->choice) job->choice[row * job->y.channels + c] = choice;
        }
}

lace_status lace_ref_segment_reduce(lace_device *device, const lace_segment_reduce *reduce) {
    (void)device;
    lace_ref_reduce_segments(reduce, 0, reduce->y.rows);
    return LACE_OK;
}

void lace_ref_gather_some(const lace_row_gather *job, int64_t begin, int64_t end) {
    const lace_view x = {NULL, job->x.data, LACE_ARRAY_FLOAT32, job->x.rows, job->x.channels};
    for (int64_t row = begin; row < end; row++) {
        if (job->to.type == LACE_ARRAY_INT32)
            *(int32_t *)lace_view_row(&job->to, row) = lace_gathered_class(job, &x, row);
        else
            for (int32_t c = 0; c < x.columns; c++)
                lace_view_put(&job->to, row, c, lace_gathered_value(job, &x, row, c));
    }
}

lace_status lace_ref_gather_rows(lace_device *device, const lace_row_gather *gather) {
    (void)device;
    lace_ref_gather_some(gather, 0, gather->to.rows);
    return LACE_OK;
}

lace_status lace_ref_find_excess(lace_device *device, const lace_view *values, const float *scale,
                                 float largest, int32_t *fault) {
    (void)device;
    for (int64_t row = 0; row < values->rows && !*fault; row++)
        for (int32_t c = 0; c < values->columns; c++)
            if (lace_value_exceeds(values, scale, largest, row, c))
                *fault = (int32_t)(values->rows - row);
    return LACE_OK;
}

lace_status lace_ref_spread_gradient(lace_device *device, const lace_update_part *part,
                                     const float *compact, float *whole) {
    (void)device;
    const int64_t count = (int64_t)part->planes * part->rows.count * part->columns.count;
    for (int64_t i = 0; i < count; i++) whole[lace_part_place(part, i)] = compact[i];
    return LACE_OK;
}

lace_status lace_ref_copy_columns(lace_device *device, const lace_column_copy *copy) {
    (void)device;
    for (int64_t row = 0; row < copy->from.rows; row++) {
        const float *from = lace_ref_row(copy->from, row) + copy->from_first;
        float *to = lace_ref_row(copy->to, row) + copy->to_first;
        for (int32_t c = 0; c < copy->channels.count; c++) {
            const int32_t listed = lace_subset_at(&copy->channels, c);
            const float value = from[copy->gather ? listed : c];
            float *target = &to[copy->gather ? c : listed];
            *target = copy->accumulate ? *target + value : value;
        }
    }
    return LACE_OK;
}

lace_status lace_ref_take_places(lace_device *device, const lace_flattening *flattening,
                                 int32_t **places) {
    const lace_sites *sites = flattening->sites;
    const int64_t count = flattening->flat.rows * lace_field_volume(&sites->field);
    const int32_t background = (int32_t)lace_ref_background(flattening->field, sites->count);
    int32_t *coords;
    LACE_TAKE(&device->memory, *places, count);
    LACE_TRY(lace_ref_take_coords(device, sites, &coords));
    for (int64_t place = 0; place < count; place++) (*places)[place] = background;
    for (int64_t row = 0; row < sites->count; row++) {
        const int32_t *site = coords + row * (1 + sites->field.dims);
        int64_t place = site[0];
        for (int32_t axis = 0; axis < sites->field.dims; axis++)
            place = place * sites->field.size[axis] + site[1 + axis];
        (*places)[place] = (int32_t)row;
    }
    lace_pool_give(&device->memory, coords);
    return LACE_OK;
}

lace_status lace_ref_flatten(lace_device *device, const lace_flattening *flattening) {
    const int64_t volume = lace_field_volume(&flattening->sites->field);
    int32_t *places;
    LACE_TRY(lace_ref_take_places(device, flattening, &places));
    for (int64_t place = 0; place < flattening->flat.rows * volume; place++) {
        const int32_t row = places[place];
        float *flat = lace_ref_row(flattening->flat, place / volume) + place % volume;
        for (int32_t c = 0; c < flattening->field.channels; c++)
            flat[c * volume] = row >= 0 ? lace_ref_row(flattening->field, row)[c] : 0.0F;
    }
    lace_pool_give(&device->memory, places);
    return LACE_OK;
}

lace_status lace_ref_unflatten(lace_device *device, const lace_flattening *flattening) {
    const int64_t volume = lace_field_volume(&flattening->sites->field);
    const int64_t channels = flattening->field.channels;
    int32_t *places;
    double *sums;
    LACE_TRY(lace_ref_take_places(device, flattening, &places));
    LACE_TRY(lace_ref_take_zeros(device, flattening->field.rows * channels, &sums));
    for (int64_t place = 0; place < flattening->flat.rows * volume; place++) {
        const int32_t row = places[place];
        const float *flat = lace_ref_row(flattening->flat, place / volume) + place % volume;
        for (int64_t c = 0; row >= 0 && c < channels; c++)
            sums[row * channels + c] += flat[c * volume];
    }
    lace_ref_store(flattening->field.data, sums, flattening->field.rows * channels, false);
    lace_pool_give(&device->memory, sums);
    lace_pool_give(&device->memory, places);
    return LACE_OK;
}
