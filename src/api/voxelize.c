/* The sites of a batch, without a network. */
#include "base/required.h"
#include "geometry/voxels.h"
#include "net/engine.h"

lace_status lace_voxelize(const lace_batch *batch, int32_t threads, lace_voxels *voxels) {
    LACE_REQUIRE(batch);
    LACE_REQUIRE(voxels);
    lace_batch rows;
    lace_voxels out;
    LACE_TRY(lace_adopt_struct(&rows, sizeof rows, batch, "lace_batch"));
    LACE_TRY(lace_adopt_struct(&out, sizeof out, voxels, "lace_voxels"));
    if (!out.coords || !out.features || !out.site_of_row)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "lace_voxels needs all three of its arrays");
    if (rows.dims < 1 || rows.dims > LACE_MAX_DIMS || rows.channels < 1)
        return LACE_FAIL(LACE_ERROR_ARGUMENT,
                         "voxels need 1 to %d dimensions and a channel, not %d and %d",
                         LACE_MAX_DIMS, rows.dims, rows.channels);
    const lace_model_info anywhere = {.field = {.dims = rows.dims}, .channels = rows.channels};
    LACE_TRY(lace_batch_check(&anywhere, &rows));
    voxels->count = 0;
    if (rows.feature_rows == 0) return LACE_OK;
    if (!rows.coords && !rows.points)
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "voxels need a batch with points or coords");
    const lace_status status = lace_voxels_find(&rows, threads, &out);
    voxels->count = out.count;
    return status;
}
