/* Memory, site sets and maps. All must agree with the reference exactly. */
#include "cases.h"

#include <stdio.h>
#include <string.h>

void case_memory(trial *t) {
    const int64_t count = 3 * (int64_t)draw_rows(t, 200000);
    const size_t bytes = (size_t)count * sizeof(float);
    const int64_t first = draw_int(t, 0, (int32_t)count);
    const int64_t zeros = draw_int(t, 0, (int32_t)(count - first));
    describe(t, " floats=%ld zeroed=%ld+%ld", (long)count, (long)first, (long)zeros);
    float *host = draw_values(t, "x", count, 1.0, 2.0);
    float *uploaded = output_floats(t, count);
    float *copied = output_floats(t, count);
    KERNEL(t, upload, uploaded, host, bytes);
    memset(host, 0, bytes); /* the caller may reuse it at once */
    KERNEL(t, copy, copied, uploaded, bytes);
    KERNEL(t, zero, uploaded + first, (size_t)zeros * sizeof(float));
    require(t, "wait", t->device->backend->wait(t->device));
    record_floats(t, "copied", copied, count, EXACT);
    record_floats(t, "zeroed", uploaded, count, EXACT);
}

void case_voxelize(trial *t) {
    const int32_t dims = draw_int(t, 1, LACE_MAX_DIMS);
    const int32_t rows = draw_rows(t, 30000);
    const int64_t count = (int64_t)rows * (1 + dims);
    const double voxel = one_in(t, 2) ? 0.05 : lace_random_between(&t->random, 0.01, 3.0);
    const int32_t reach = one_in(t, 2) ? 100 : INT32_MAX - 2;
    describe(t, " dims=%d rows=%d voxel=%g reach=%d", dims, rows, voxel, reach);
    double *points = host_array(t, count, sizeof *points);
    for (int64_t i = 0; i < count; i++) {
        /* Points on the faces of voxels show whether the division is a true one. */
        const double within = one_in(t, 2) ? 0.0 : lace_random_unit(&t->random);
        points[i] =
            i % (1 + dims) == 0 ? draw_int(t, 0, 9) : (draw_int(t, -reach, reach) + within) * voxel;
    }
    const double *on_device = input_bytes(t, points, (size_t)count * sizeof *points);
    int32_t *coords = output_bytes(t, (size_t)count * sizeof *coords);
    KERNEL(t, voxelize, on_device, rows, dims, voxel, coords);
    record_ints(t, "coords", coords, count);
}

static cloud draw_any_cloud(trial *t, int32_t most_rows) {
    const field_kind kind = draw_field_kind(t);
    const int32_t dims = draw_int(t, 1, LACE_MAX_DIMS);
    const cloud drawn = draw_cloud(t, kind, dims, draw_rows(t, most_rows));
    describe(t, " dims=%d samples=%d rows=%d", dims, drawn.samples, drawn.rows);
    return drawn;
}

void case_sites(trial *t) {
    cloud from = draw_any_cloud(t, 40000);
    if (one_in(t, 6)) {
        /* Most rows repeat. */
        from.side = 2;
        for (int32_t axis = 0; from.kind == FIELD_SMALL && axis < from.field.dims; axis++)
            from.field.size[axis] = draw_int(t, 1, 2);
    }
    lace_sites sites;
    lace_merge merge;
    make_sites(t, &from, &sites, &merge);
    settle_sites(t);
    record_sites(t, "sites", &sites);
    if (merge.rows != from.rows) fault(t, "the merge has %ld rows", (long)merge.rows);
    record_ints(t, "site_of_row", merge.site_of_row, from.rows);
    record_ints(t, "first", merge.first, sites.count + 1);
    record_ints(t, "members", merge.members, from.rows);
}

/* One value among many points is outside the samples or the field, or is no place at all. */
void case_stray_sites(trial *t) {
    enum { SAMPLES = 3, SIZE = 50 };
    static const double strays[] = {NAN, INFINITY, -0x1.1p31, 0x1p31, -1, SIZE};
    const int32_t dims = draw_int(t, 1, LACE_MAX_DIMS), rows = 1 + draw_rows(t, 30000);
    const int32_t row = draw_int(t, 0, rows - 1), column = draw_int(t, 0, dims);
    const bool bounded = one_in(t, 2);
    const int64_t count = (int64_t)rows * (1 + dims);
    double *points = host_array(t, count, sizeof *points);
    for (int64_t i = 0; i < count; i++)
        points[i] = draw_int(t, 0, (i % (1 + dims) ? SIZE : SAMPLES) - 1);
    double *stray = &points[(int64_t)row * (1 + dims) + column];
    *stray = strays[draw_int(t, 0, LACE_COUNT_OF(strays) - (bounded || column == 0 ? 1 : 3))];
    if (column == 0 && one_in(t, 2)) *stray = one_in(t, 2) ? SAMPLES : 0.5;
    describe(t, " dims=%d rows=%d stray=%g at %d,%d", dims, rows, *stray, row, column);
    const double *on_device = input_bytes(t, points, (size_t)count * sizeof *points);
    int32_t *coords = output_bytes(t, (size_t)count * sizeof *coords);
    CALL(t, voxelize, on_device, rows, dims, 1.0, coords);
    lace_sites sites = {{dims, bounded, {SIZE, SIZE, SIZE, SIZE}}, SAMPLES};
    lace_merge merge;
    char place[32];
    snprintf(place, sizeof place, "row %d ", row);
    if (t->device->backend->sites_from_coords(t->device, coords, rows, &sites, &merge) !=
        LACE_ERROR_DATA)
        fault(t, "it was not refused");
    else if (!strstr(lace_last_error(), place))
        fault(t, "the message is: %s", lace_last_error());
}

/* Down two windows and back up one, with nothing settled until the end. */
void case_chain(trial *t) {
    enum { LEVELS = 3 };
    const scene_request request = {.uses = LACE_USE_TRANSPOSE, .usual = true};
    cloud from = draw_any_cloud(t, 1500);
    from.rows /= from.field.dims == LACE_MAX_DIMS ? 8 : 1;
    for (int32_t axis = 0; from.field.bounded && axis < from.field.dims; axis++)
        from.field.size[axis] = LACE_MAX(from.field.size[axis], 7);
    lace_sites levels[LEVELS], back;
    lace_window windows[LEVELS];
    lace_merge merge;
    make_sites(t, &from, &levels[0], &merge);
    for (int level = 1; level < LEVELS; level++) {
        do windows[level] = draw_window(t, from.field.dims, &request);
        while (from.field.dims > 2 && windows[level].stride[0] == 1);
        windows[level].ground = level == 1 && from.kind == FIELD_SMALL && one_in(t, 3);
        describe_window(t, &windows[level]);
        levels[level] =
            (lace_sites){.field = coarse_field(&levels[level - 1].field, &windows[level]),
                         .samples = from.samples};
        CALL(t, sites_gather, &levels[level - 1], &windows[level], &levels[level]);
    }
    back = (lace_sites){.field = levels[LEVELS - 2].field, .samples = from.samples};
    CALL(t, sites_spread, &levels[LEVELS - 1], &windows[LEVELS - 1], &back);
    settle_sites(t);
    for (int level = 0; level < LEVELS; level++) record_sites(t, "level", &levels[level]);
    record_sites(t, "back", &back);
}

void case_map(trial *t) {
    const scene_request request = {.most_taps = is_large(t) ? 120000 : 6000};
    scene drawn;
    draw_scene(t, &request, draw_channels(t, 256), &drawn);
    record_map(t, &drawn.map);
}

/* Geometry made on one queue is used on another that follows it. */
void case_queues(trial *t) {
    const scene_request request = {.uses = LACE_USE_CONV, .most_taps = 30000, .usual = true};
    lace_device *user = t->device;
    lace_device *maker = host_array(t, 1, sizeof *maker);
    scene drawn;
    require(t, "lace_device_open_beside", lace_device_open_beside(user, maker));
    t->device = maker;
    draw_scene(t, &request, 64, &drawn);
    t->device = user;
    CALL(t, follow, maker);
    record_map(t, &drawn.map);
    check_buffers(t);
    t->buffer_count = 0;
    lace_device_close(maker);
}
