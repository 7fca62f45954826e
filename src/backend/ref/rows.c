/* Kernels that move values from one layout to another. */
#include "backend/ref/ref.h"

static float merged_value(const float *values, int32_t channels, const lace_merge *merge,
                          int64_t site, int32_t channel) {
    double sum = 0.0;
    for (int32_t i = merge->first[site]; i < merge->first[site + 1]; i++)
        sum += values[(int64_t)merge->members[i] * channels + channel];
    return (float)(sum / (merge->first[site + 1] - merge->first[site]));
}

lace_status lace_ref_import_rows(lace_device *device, const float *values, int64_t rows,
                                 const lace_merge *merge, int64_t sites, lace_matrix y) {
    (void)device;
    for (int64_t row = 0; row < y.rows; row++) {
        float *to = lace_ref_row(y, row);
        for (int32_t c = 0; c < y.channels; c++) {
            if (merge)
                to[c] = row < sites ? merged_value(values, y.channels, merge, row, c) : 0.0F;
            else
                to[c] = row < rows ? values[row * y.channels + c] : 0.0F;
        }
    }
    return LACE_OK;
}

lace_status lace_ref_export_rows(lace_device *device, lace_matrix x, const int32_t *index,
                                 int64_t rows, float *values) {
    (void)device;
    for (int64_t row = 0; row < rows; row++)
        for (int32_t c = 0; c < x.channels; c++)
            values[row * x.channels + c] = lace_ref_row(x, index ? index[row] : row)[c];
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
