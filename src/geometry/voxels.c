#include "geometry/voxels.h"

#include "backend/backend.h"

#include <string.h>

static lace_status merge_rows(lace_device *device, const lace_batch *batch, lace_voxels *voxels) {
    const lace_backend *backend = device->backend;
    const int64_t rows = batch->coord_rows;
    const int32_t *coords = batch->coords;
    if (batch->points) {
        int32_t *floors = NULL;
        LACE_TAKE(&device->memory, floors, rows * (1 + batch->dims));
        LACE_TRY(backend->voxelize(device, batch->points, rows, batch->dims, batch->voxel, floors));
        coords = floors;
    }
    lace_sites sites = {.field = {.dims = batch->dims}, .samples = batch->samples};
    lace_merge merge;
    lace_matrix means;
    LACE_TRY(backend->sites_from_coords(device, coords, rows, &sites, &merge));
    LACE_TRY(backend->sites_settle(device));
    LACE_TRY(backend->sites_coords(device, &sites, voxels->coords));
    LACE_TRY(lace_matrix_take(device, sites.count, batch->channels, &means));
    LACE_TRY(lace_import_rows(device, batch->features, &merge, sites.count, means));
    memcpy(voxels->features, means.data, lace_matrix_bytes(device, means));
    memcpy(voxels->site_of_row, merge.site_of_row, (size_t)rows * sizeof(int32_t));
    voxels->count = sites.count;
    return LACE_OK;
}

lace_status lace_voxels_find(const lace_batch *batch, int32_t threads, lace_voxels *voxels) {
    const lace_compute compute = {sizeof compute, LACE_DEVICE_CPU, LACE_PRECISION_FP32, threads};
    lace_device device;
    voxels->count = 0;
    LACE_TRY(lace_device_open(&compute, &device));
    const lace_status status = merge_rows(&device, batch, voxels);
    lace_device_close(&device);
    return status;
}
