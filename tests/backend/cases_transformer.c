/* Arithmetic between tensors, norms within a row, curves and attention. */
#include "backend/attention.h"
#include "backend/curves.h"
#include "backend/rowwise.h"
#include "cases.h"

void case_arithmetic(trial *t) {
    const int32_t channels = draw_channels(t, 200), narrow = t->index / 3 % 3;
    const int64_t rows = draw_rows(t, (is_large(t) ? 100000 : 5000) / channels);
    const int32_t b_channels = narrow == 2 ? 1 : channels;
    lace_arithmetic job = {(lace_operator)(t->index % 3), LACE_VALUE};
    describe(t, " op=%d rows=%ld channels=%d narrow=%d", job.op, (long)rows, channels, narrow);
    job.a = draw_matrix(t, "a", rows, narrow == 1 ? 1 : channels);
    job.b = input_matrix(t, draw_values(t, "b", rows * b_channels, 0.5, 2.0), rows, b_channels);
    const lace_matrix y = job.result = output_matrix(t, rows, channels);
    KERNEL(t, arithmetic, &job);
    record_matrix(t, "y", y, ABOUT(0.5));

    const bool second = one_in(t, 2);
    const lace_gradients gradients = draw_gradients(t, second ? job.b : job.a, y, false);
    job.wanted = second ? LACE_GRADIENT_OF_B : LACE_GRADIENT_OF_A;
    job.dy = gradients.dy;
    job.result = gradients.dx;
    job.accumulate = gradients.accumulate;
    KERNEL(t, arithmetic, &job);
    record_matrix(t, second ? "db" : "da", job.result, sum_of(4 * channels / job.result.channels));
}

static int32_t *output_ints(trial *t, int64_t count) {
    return output_bytes(t, (size_t)count * sizeof(int32_t));
}

enum { EXTENT_VALUES = sizeof(lace_extent) / sizeof(int32_t) };

static lace_layout draw_layout(trial *t, int32_t most_rows) {
    lace_sites sites;
    draw_sites(t, draw_field_kind(t), most_rows, &sites);
    const int64_t values = sites.samples * (int64_t)EXTENT_VALUES;
    int32_t *coords = output_ints(t, sites.count * (1 + sites.field.dims));
    int32_t *extents = output_ints(t, values);
    CALL(t, sites_coords, &sites, coords);
    const lace_layout layout = {coords, sites.count, sites.field.dims, sites.samples,
                                (lace_extent *)extents};
    KERNEL(t, sites_extents, &layout);
    record_ints(t, "extents", extents, values);
    return layout;
}

void case_row_norm(trial *t) {
    lace_row_norm norm = {.groups = one_in(t, 2) ? 1 : draw_int(t, 2, 5)};
    const int32_t width = one_in(t, 12) ? draw_int(t, 500, 2000) : draw_channels(t, 300);
    const int32_t channels = width * norm.groups;
    const int32_t most = (is_large(t) ? 200000 : 20000) / channels;
    if (t->index % 2) norm.layout = draw_layout(t, most);
    const int64_t rows = t->index % 2 ? norm.layout.rows : draw_rows(t, most);
    describe(t, " rows=%ld groups=%d width=%d", (long)rows, norm.groups, width);
    /* A few values can lie so close together that only a larger eps keeps the result well posed. */
    norm.eps = width < 16 ? 0.2F : 1e-5F;
    const double mean = !t->differencing && one_in(t, 4) ? 6.0 : 0.3;
    norm.x = input_matrix(t, draw_values(t, "x", rows * channels, mean - 1.5, mean + 1.5), rows,
                          channels);
    norm.scale = draw_floats(t, "scale", channels, -1.5, 1.5);
    norm.shift = draw_floats(t, "shift", channels, -1.0, 1.0);
    if (one_in(t, 2)) norm.residual = draw_matrix(t, "residual", rows, channels);
    norm.y = output_matrix(t, rows, channels);
    KERNEL(t, row_norm_forward, &norm);
    record_matrix(t, "y", norm.y, ABOUT(1.0));

    lace_gradients gradients = draw_gradients(t, norm.x, norm.y, true);
    gradients.weight = output_floats(t, channels);
    gradients.bias = output_floats(t, channels);
    KERNEL(t, row_norm_backward, &norm, &gradients);
    record_matrix(t, "dx", gradients.dx, ABOUT(2.0));
    record_floats(t, "dscale", gradients.weight, channels, sum_of(4 * rows));
    record_floats(t, "dshift", gradients.bias, channels, sum_of(rows));
}

void case_curves(trial *t) {
    const lace_layout layout = draw_layout(t, is_large(t) ? 20000 : 1000);
    const int32_t dims = layout.dims;
    const int64_t values = layout.rows * (1 + dims);
    int32_t *cells = output_ints(t, values);
    KERNEL(t, sites_cells, &layout, draw_int(t, 1, 9), cells);
    record_ints(t, "cells", cells, values);

    const lace_extent *boxes = download(t, layout.extents, (size_t)layout.samples * sizeof *boxes);
    int32_t *depths = host_array(t, layout.samples, sizeof *depths), deepest = 0;
    for (int32_t i = 0; i < layout.samples; i++) {
        depths[i] = draw_int(t, 0, 3);
        for (int axis = 0; axis < dims; axis++)
            while (((int64_t)boxes[i].most[axis] - lace_cube_start(boxes + i, axis)) >> depths[i])
                depths[i]++;
        deepest = LACE_MAX(deepest, depths[i]);
    }
    lace_curve curve = {layout, (lace_curve_kind)(t->index % 4),
                        input_bytes(t, depths, (size_t)layout.samples * sizeof *depths),
                        dims * deepest, dims * deepest};
    for (int32_t rest = layout.samples; rest; rest /= 2) curve.key_bits++;
    if (curve.key_bits >= 64) return;
    int32_t *order = output_ints(t, layout.rows);
    KERNEL(t, sites_order, &curve, order);
    record_ints(t, "order", order, layout.rows);
}

void case_attend(trial *t) {
    static const int32_t widths[] = {16, 32, 64, 24, 18, 1, 8, 43};
    const int32_t width = widths[t->index % LACE_COUNT_OF(widths)];
    const int32_t length = draw_int(t, 1, one_in(t, 3) ? 400 : 80), rows = draw_rows(t, 600);
    lace_attention job = {.heads = draw_int(t, 1, 3)};
    job.scale = (one_in(t, 3) ? 4.0F : 1.0F) / sqrtf((float)width);
    describe(t, " rows=%d heads=%d width=%d patch=%d", rows, job.heads, width, length);
    int32_t *order = host_array(t, rows, sizeof *order);
    lace_patch *patches = host_array(t, rows, sizeof *patches);
    for (int32_t i = 0; i < rows; i++) {
        const int32_t other = draw_int(t, 0, i);
        order[i] = order[other];
        order[other] = i;
    }
    for (int32_t first = 0, end = 0; first < rows; first = end) {
        const int32_t queries = one_in(t, 3) ? draw_int(t, 1, length) : length;
        end = LACE_MIN(first + queries, rows);
        const lace_patch patch = {one_in(t, 2) ? first : LACE_MAX(end - length, 0), first, end};
        patches[job.patch_count++] = patch;
        job.longest = LACE_MAX(job.longest, end - patch.first_key);
    }
    job.order = input_bytes(t, order, (size_t)rows * sizeof *order);
    job.patches = input_bytes(t, patches, (size_t)job.patch_count * sizeof *patches);
    job.x = draw_matrix(t, "x", rows, 3 * job.heads * width);
    job.y = output_matrix(t, rows, job.heads * width);
    KERNEL(t, attend, &job);
    record_matrix(t, "y", job.y, ABOUT(0.5));
}

void case_rotate(trial *t) {
    lace_rotation job = {.dims = draw_int(t, 1, 4)};
    job.heads = draw_int(t, 1, 3);
    job.pairs = draw_int(t, 1, 5);
    const int32_t channels = 6 * job.heads * job.dims * job.pairs;
    const int64_t rows = draw_rows(t, 2000), values = rows * (1 + job.dims);
    int32_t *coords = host_array(t, values, sizeof *coords);
    for (int64_t i = 0; i < values; i++) coords[i] = draw_int(t, -5000, 5000);
    job.coords = input_bytes(t, coords, (size_t)values * sizeof *coords);
    job.frequencies = draw_floats(t, "frequencies", job.pairs, 0.0, 1.0);
    job.x = changing_matrix(t, draw_values(t, "x", rows * channels, -2.0, 2.0), rows, channels);
    KERNEL(t, rotate, &job);
    record_matrix(t, "y", job.x, ABOUT(1.0));
}
