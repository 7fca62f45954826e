#include "geometry/layouts.h"

#include "backend/attention.h"

typedef enum purpose { CELLS, ORDER, PATCHES } purpose;

typedef struct grouping {
    struct grouping *next;
    purpose purpose;
    int32_t variant;
    const lace_sites *cells;
    lace_merge index;
    lace_attention attention;
} grouping;

typedef struct lace_cached_layout {
    struct lace_cached_layout *next;
    const lace_sites *sites;
    lace_layout layout;
    lace_extent *extents; /* on the host */
    grouping *groupings;
} cached_layout;

static lace_status find_layout(lace_geometry *geometry, const lace_sites *sites,
                               cached_layout **found) {
    for (*found = geometry->layouts; *found; *found = (*found)->next)
        if ((*found)->sites == sites) return LACE_OK;
    lace_device *device = geometry->device;
    LACE_TRY(device->backend->sites_settle(device));
    cached_layout made = {
        geometry->layouts, sites, {NULL, sites->count, sites->field.dims, sites->samples}};
    int32_t *coords = NULL;
    LACE_TAKE(&device->memory, coords, sites->count * (1 + sites->field.dims));
    LACE_TAKE(&device->memory, made.layout.extents, sites->samples);
    LACE_TAKE(&device->host, made.extents, sites->samples);
    made.layout.coords = coords;
    LACE_TRY(device->backend->sites_coords(device, sites, coords));
    LACE_TRY(device->backend->sites_extents(device, &made.layout));
    LACE_TRY(device->backend->download(device, made.extents, made.layout.extents,
                                       (size_t)sites->samples * sizeof *made.extents));
    LACE_TAKE(&device->host, *found, 1);
    **found = made;
    geometry->layouts = *found;
    return LACE_OK;
}

lace_status lace_geometry_layout(lace_geometry *geometry, const lace_sites *sites,
                                 const lace_layout **layout) {
    cached_layout *found = NULL;
    LACE_TRY(find_layout(geometry, sites, &found));
    *layout = &found->layout;
    return LACE_OK;
}

/* A new one is empty. */
static lace_status find_grouping(lace_device *device, cached_layout *owner, purpose wanted,
                                 int32_t variant, grouping **found) {
    for (*found = owner->groupings; *found; *found = (*found)->next)
        if ((*found)->purpose == wanted && (*found)->variant == variant) return LACE_OK;
    LACE_TAKE(&device->host, *found, 1);
    **found = (grouping){owner->groupings, wanted, variant};
    owner->groupings = *found;
    return LACE_OK;
}

lace_status lace_geometry_cells(lace_geometry *geometry, const lace_sites *sites, int32_t width,
                                const lace_sites **cells, const lace_merge **index) {
    lace_device *device = geometry->device;
    cached_layout *own = NULL;
    grouping *found = NULL;
    LACE_TRY(find_layout(geometry, sites, &own));
    LACE_TRY(find_grouping(device, own, CELLS, width, &found));
    if (!found->cells) {
        const lace_field field = {.dims = sites->field.dims};
        int32_t *coords = NULL;
        LACE_TAKE(&device->memory, coords, sites->count * (1 + field.dims));
        LACE_TRY(device->backend->sites_cells(device, &own->layout, width, coords));
        LACE_TRY(lace_geometry_intake(geometry, &field, coords, sites->count, &found->cells,
                                      &found->index));
    }
    *cells = found->cells;
    *index = &found->index;
    return LACE_OK;
}

static int32_t bit_length(int64_t value) {
    return value > 0 ? 64 - __builtin_clzll((uint64_t)value) : 0;
}

/* The largest coordinate within a sample's cube. */
static int64_t farthest(const lace_extent *extent) {
    int64_t most = 0;
    for (int axis = 0; axis < LACE_MAX_DIMS; axis++)
        most = LACE_MAX(most, (int64_t)extent->most[axis] - lace_cube_start(extent, axis));
    return most;
}

static lace_status make_order(lace_geometry *geometry, const cached_layout *own,
                              const lace_patching *patching, lace_attention *made) {
    lace_device *device = geometry->device;
    const int32_t samples = own->layout.samples, dims = own->layout.dims;
    cached_layout *finest = NULL;
    int32_t *depths = NULL, *on_device = NULL, *order = NULL, deepest = 0;
    LACE_TRY(find_layout(geometry, patching->finest, &finest));
    LACE_TAKE(&device->host, depths, samples);
    LACE_TAKE(&device->memory, on_device, samples);
    LACE_TAKE(&device->memory, order, own->layout.rows);
    for (int32_t i = 0; i < samples; i++) {
        const int32_t whole = LACE_MIN(bit_length(farthest(finest->extents + i) + 1), 32);
        depths[i] = LACE_MAX(whole - patching->halvings, bit_length(farthest(own->extents + i)));
        deepest = LACE_MAX(deepest, depths[i]);
    }
    const lace_curve curve = {own->layout, patching->curve, on_device, dims * deepest,
                              dims * deepest + bit_length(samples - 1)};
    if (curve.key_bits >= 64)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "its sites reach up to 2^%d from the origin, too far to put on a curve; "
                         "move them nearer, or use larger voxels or a smaller batch",
                         deepest);
    LACE_TRY(device->backend->upload(device, on_device, depths, (size_t)samples * sizeof *depths));
    made->order = order;
    return device->backend->sites_order(device, &curve, order);
}

static lace_status make_patches(lace_device *device, const cached_layout *own, int32_t length,
                                lace_attention *made) {
    const int64_t most = own->layout.rows / length + own->layout.samples;
    lace_patch *patches = NULL, *on_device = NULL;
    LACE_TAKE(&device->host, patches, most);
    LACE_TAKE(&device->memory, on_device, most);
    for (int32_t i = 0; i < own->layout.samples; i++) {
        const lace_extent *sample = own->extents + i;
        for (int32_t first = sample->first, end = 0; first < sample->end; first = end) {
            end = first + LACE_MIN(length, sample->end - first);
            const lace_patch patch = {LACE_MAX(sample->first, end - length), first, end};
            patches[made->patch_count++] = patch;
            made->longest = LACE_MAX(made->longest, end - patch.first_key);
        }
    }
    made->patches = on_device;
    return device->backend->upload(device, on_device, patches,
                                   (size_t)made->patch_count * sizeof *patches);
}

lace_status lace_geometry_patches(lace_geometry *geometry, const lace_sites *sites,
                                  const lace_patching *patching, lace_attention *attention) {
    enum { CURVES = LACE_CURVE_HILBERT_TRANSPOSED + 1 };
    lace_device *device = geometry->device;
    cached_layout *own = NULL;
    grouping *order = NULL, *patches = NULL;
    LACE_TRY(find_layout(geometry, sites, &own));
    LACE_TRY(find_grouping(device, own, ORDER,
                           patching->halvings * CURVES + (int32_t)patching->curve, &order));
    LACE_TRY(find_grouping(device, own, PATCHES, patching->length, &patches));
    if (!order->attention.order) LACE_TRY(make_order(geometry, own, patching, &order->attention));
    if (!patches->attention.patches)
        LACE_TRY(make_patches(device, own, patching->length, &patches->attention));
    *attention = patches->attention;
    attention->order = order->attention.order;
    attention->coords = own->layout.coords;
    return LACE_OK;
}
