/* The optimiser's step over flat arrays. */
#include "backend/ref/ref.h"

lace_status lace_ref_accumulate(lace_device *device, float *to, const float *from, int64_t count) {
    (void)device;
    for (int64_t i = 0; i < count; i++) to[i] += from[i];
    return LACE_OK;
}

static void update_part(const lace_update *update, const lace_update_part *part,
                        const lace_step_factors *factors) {
    const float *gradient = update->gradients + part->offset;
    float no_second = 0.0F;
    for (int64_t plane = 0; plane < part->planes; plane++) {
        for (int32_t r = 0; r < part->rows.count; r++) {
            const int32_t row = lace_subset_at(&part->rows, r);
            const int64_t start =
                part->offset + (plane * part->rows.total + row) * part->columns.total;
            const float share = part->row_share ? part->row_share[row] : 1.0F;
            for (int32_t c = 0; c < part->columns.count; c++) {
                const int64_t i = start + lace_subset_at(&part->columns, c);
                lace_update_weight(update->optimizer, update, part, factors, share, *gradient++,
                                   &update->weights[i], &update->first[i],
                                   update->second ? &update->second[i] : &no_second);
            }
        }
    }
}

lace_status lace_ref_update(lace_device *device, const lace_update *update) {
    (void)device;
    double squares = 0.0;
    int32_t first_bad_part = -1;
    for (int32_t p = 0; p < update->part_count; p++) {
        const lace_update_part *part = &update->parts[p];
        const float *gradients = update->gradients + part->offset;
        const int64_t count = (int64_t)part->planes * part->rows.count * part->columns.count;
        for (int64_t i = 0; i < count; i++) squares += (double)gradients[i] * gradients[i];
        if (!isfinite(squares) && first_bad_part < 0) first_bad_part = p;
    }
    const lace_step_factors factors = lace_update_begin(update, squares, first_bad_part);
    for (int32_t p = 0; factors.apply && p < update->part_count; p++)
        update_part(update, &update->parts[p], &factors);
    return LACE_OK;
}
