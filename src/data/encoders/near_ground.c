#include "data/encoders/near_ground.h"

#include "data/encoders/cell_table.h"

/* Gives each column the z of its highest ground. */
static lace_status find_ground(const lace_shape *shape, double width, lace_cell_table *columns) {
    for (int64_t i = 0; i < shape->points; i++) {
        if (shape->labels[i] != LACE_ASPRS_GROUND) continue;
        const double *at = shape->xyz + 3 * i;
        const int32_t known = columns->count;
        int32_t number;
        LACE_TRY(lace_cell_add(columns, lace_column_of(at, width), &number));
        double *top = (double *)columns->items + number;
        *top = number == known ? at[2] : fmax(*top, at[2]);
    }
    return LACE_OK;
}

static bool lies_in_ground(const lace_cell_table *columns, lace_cell column, double z) {
    if (!columns->items) return true;
    for (int step = 0; step < LACE_COLUMNS_AROUND; step++) {
        const int which =
            (step + LACE_COLUMNS_AROUND / 2) % LACE_COLUMNS_AROUND; /* its own first */
        const int32_t near = lace_cell_find(columns, lace_column_near(column, which));
        if (near >= 0 && z <= ((const double *)columns->items)[near]) return true;
    }
    return false;
}

lace_status lace_ignore_near_ground(const lace_encoder *encoder, const lace_shape *shape,
                                    const int64_t *rows, int64_t count, lace_pool *pool,
                                    int32_t *labels) {
    enum { COLUMN_SITES = 2 };
    const double width = COLUMN_SITES * encoder->voxel / lace_cloud_unit(encoder, shape, 0);
    const double tolerance =
        lace_cloud_settings_of(encoder)->ground_tolerance / lace_cloud_unit(encoder, shape, 1);
    if (tolerance == 0) return LACE_OK;
    lace_cell_table columns = {pool, sizeof(double)};
    LACE_TRY(find_ground(shape, width, &columns));
    for (int64_t row = 0; row < count; row++) {
        const double *at = shape->xyz + 3 * rows[row];
        if (shape->labels[rows[row]] == LACE_ASPRS_UNCLASSIFIED &&
            lies_in_ground(&columns, lace_column_of(at, width), at[2] - tolerance))
            labels[row] = -1;
    }
    return LACE_OK;
}
