/* The sites of a batch, without a network. */
#include "base/required.h"
#include "lacenet/data.h"
#include "net/engine.h"

#include <string.h>

static lace_status merge_rows(lace_device *device, const lace_batch *batch, const lace_field *field,
                              lace_voxels *voxels) {
    const lace_backend *backend = device->backend;
    const int64_t rows = batch->coord_rows;
    const int32_t *coords = batch->coords;
    if (batch->points) {
        int32_t *floors = NULL;
        LACE_TAKE(&device->memory, floors, rows * (1 + batch->dims));
        LACE_TRY(backend->voxelize(device, batch->points, rows, batch->dims, batch->voxel, floors));
        coords = floors;
    }
    lace_sites sites = {.field = *field, .samples = batch->samples};
    lace_merge merge;
    lace_matrix means;
    LACE_TRY(backend->sites_from_coords(device, coords, rows, &sites, &merge));
    LACE_TRY(backend->sites_settle(device));
    LACE_TRY(backend->sites_coords(device, &sites, voxels->coords));
    LACE_TRY(lace_matrix_take(device, sites.count, batch->channels, &means));
    LACE_TRY(backend->import_rows(device, batch->features, rows, &merge, sites.count, means));
    memcpy(voxels->features, means.data, lace_matrix_bytes(device, means));
    memcpy(voxels->site_of_row, merge.site_of_row, (size_t)rows * sizeof(int32_t));
    voxels->count = sites.count;
    return LACE_OK;
}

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

    const lace_compute compute = {sizeof compute, LACE_DEVICE_CPU, LACE_PRECISION_FP32, threads};
    lace_device device;
    LACE_TRY(lace_device_open(&compute, &device));
    const lace_status status = merge_rows(&device, &rows, &anywhere.field, &out);
    lace_device_close(&device);
    voxels->count = out.count;
    return status;
}
