#include "geometry/sets.h"

#include "backend/corners.h"
#include "backend/selection.h"

static lace_status take_coords(lace_device *device, const lace_field *field, int64_t rows,
                               int32_t **coords) {
    if (rows >= INT32_MAX)
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED, "it makes over 2^31 sites; use a smaller batch");
    LACE_TAKE(&device->memory, *coords, rows * (1 + field->dims));
    return LACE_OK;
}

lace_status lace_geometry_select(lace_geometry *geometry, const lace_selection *selection,
                                 const lace_sites **chosen) {
    lace_device *device = geometry->device;
    const lace_sites *from = *chosen = selection->sites;
    int32_t *coords = NULL;
    int64_t count = 0;
    LACE_TRY(take_coords(device, &from->field, from->count, &coords));
    LACE_TRY(device->backend->sites_select(device, selection, coords, &count));
    if (count == from->count) return LACE_OK;
    return lace_geometry_intake(geometry, &from->field, coords, count, chosen, &(lace_merge){0});
}

lace_status lace_geometry_union(lace_geometry *geometry, const lace_sites *const *sets,
                                int32_t count, const lace_sites **sites) {
    lace_device *device = geometry->device;
    const lace_field *field = &sets[0]->field;
    bool same = true;
    for (int32_t i = 0; i < count; i++) {
        *sites = sets[i];
        if (sets[i]->full) return LACE_OK;
        same &= sets[i] == sets[0];
    }
    if (same) return LACE_OK;
    LACE_TRY(lace_geometry_settle(geometry));
    int64_t rows = 0;
    int32_t *coords = NULL;
    for (int32_t i = 0; i < count; i++) rows += sets[i]->count;
    LACE_TRY(take_coords(device, field, rows, &coords));
    for (int64_t i = 0, row = 0; i < count; row += sets[i++]->count)
        LACE_TRY(device->backend->sites_coords(device, sets[i], coords + row * (1 + field->dims)));
    return lace_geometry_intake(geometry, field, coords, rows, sites, &(lace_merge){0});
}

lace_status lace_geometry_corners(lace_geometry *geometry, const lace_corners *corners,
                                  const lace_sites **sites) {
    lace_device *device = geometry->device;
    lace_corners job = *corners;
    const int64_t rows = job.points.rows << job.field.dims;
    job.samples = geometry->samples;
    LACE_TRY(take_coords(device, &job.field, rows, &job.coords));
    LACE_TRY(device->backend->sites_corners(device, &job));
    return lace_geometry_intake(geometry, &job.field, job.coords, rows, sites, &(lace_merge){0});
}

lace_status lace_blend_prepare(lace_device *device, const lace_corners *corners,
                               const lace_sites *sites, bool grouped, lace_blend *blend) {
    lace_corners job = *corners;
    job.sites = sites;
    job.field = sites->field;
    job.samples = sites->samples;
    const int64_t entries = job.points.rows << job.field.dims;
    if (entries >= INT32_MAX)
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED,
                         "%lld points have over 2^31 corners; use a smaller batch",
                         (long long)job.points.rows);
    LACE_TAKE(&device->memory, job.index, entries);
    LACE_TAKE(&device->memory, job.weights, entries);
    LACE_TRY(device->backend->sites_corners(device, &job));
    *blend = (lace_blend){{entries, job.index}, job.weights, job.field.dims};
    if (!grouped) return LACE_OK;
    int32_t *first = NULL, *members = NULL;
    LACE_TAKE(&device->memory, first, sites->count + 2);
    LACE_TAKE(&device->memory, members, entries);
    blend->index.first = first;
    blend->index.members = members;
    return device->backend->index_group(device, job.index, entries, sites->count + 1, first,
                                        members);
}
