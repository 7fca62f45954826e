/* The kernels that choose sites, and carry rows between views, points, sites and samples. */
#include "backend/corners.h"
#include "backend/selection.h"
#include "cases.h"

static const lace_array_type floating[] = {LACE_ARRAY_FLOAT32, LACE_ARRAY_FLOAT64,
                                           LACE_ARRAY_FLOAT16, LACE_ARRAY_BFLOAT16};

/* Of any floating type, and sometimes with gaps between its rows. */
static lace_view draw_layout(trial *t, int64_t rows, int32_t columns) {
    lace_view view = {.type = floating[one_in(t, 2) ? 0 : draw_int(t, 1, 3)], rows, columns};
    if (one_in(t, 2)) view.stride = (columns + draw_int(t, 1, 5)) * lace_type_bytes(view.type);
    describe(t, " rows=%lld columns=%d type=%d stride=%lld", (long long)rows, columns, view.type,
             (long long)view.stride);
    return view;
}

static lace_view draw_view(trial *t, int64_t rows, int32_t columns, int64_t infinite_row) {
    lace_view view = draw_layout(t, rows, columns);
    const float *values = draw_values(t, "values", rows * columns, -2.0, 2.0);
    view.data = host_array(t, lace_view_bytes(&view), 1);
    for (int64_t i = 0; i < rows * columns; i++)
        lace_view_put(&view, i / columns, i % columns, values[i]);
    if (infinite_row >= 0)
        lace_view_put(&view, infinite_row, draw_int(t, 0, columns - 1),
                      one_in(t, 2) ? NAN : -INFINITY);
    view.data = (void *)input_bytes(t, view.data, (size_t)lace_view_bytes(&view));
    return view;
}

static const int32_t *draw_index(trial *t, int64_t count, int32_t low, int32_t high) {
    int32_t *index = host_array(t, count, sizeof *index);
    for (int64_t i = 0; i < count; i++) index[i] = draw_int(t, low, high);
    return input_bytes(t, index, (size_t)count * sizeof *index);
}

static int32_t *output_ints(trial *t, int64_t count) {
    return output_bytes(t, (size_t)count * sizeof(int32_t));
}

/* Some of its segments are empty. */
static lace_merge draw_merge(trial *t, int32_t rows, int32_t segments) {
    int32_t *first = output_ints(t, segments + 1), *members = output_ints(t, rows);
    const int32_t *index = draw_index(t, rows, 0, segments - 1);
    CALL(t, index_group, index, rows, segments, first, members);
    record_ints(t, "first", first, segments + 1);
    record_ints(t, "members", members, rows);
    return (lace_merge){.rows = rows, .site_of_row = index, .first = first, .members = members};
}

void case_segment_reduce(trial *t) {
    const int32_t channels = draw_channels(t, 100);
    const int32_t rows = draw_rows(t, 300000 / (channels + 10));
    const bool merged = !one_in(t, 4);
    const int32_t segments = merged ? 1 + rows / (one_in(t, 3) ? 200 : 2) : rows;
    const lace_merge merge = merged ? draw_merge(t, rows, segments) : (lace_merge){0};
    static const lace_reduction kinds[] = {LACE_REDUCE_AVG, LACE_REDUCE_MAX, LACE_REDUCE_SUM};
    lace_segment_reduce job = {draw_view(t, rows, channels, -1), merged ? &merge : NULL, segments};
    job.reduction = kinds[draw_int(t, 0, 2)];
    if (one_in(t, 3)) job.scale = draw_floats(t, "scale", channels, -2.0, 2.0);
    job.y = output_matrix(t, segments + one_in(t, 2), channels);
    const int64_t elements = job.y.rows * channels;
    if (merged && job.reduction == LACE_REDUCE_MAX) job.choice = output_ints(t, elements);
    KERNEL(t, segment_reduce, &job);
    record_matrix(t, "y", job.y, sum_of(job.reduction == LACE_REDUCE_SUM ? rows / segments : 1));
    if (job.choice) record_ints(t, "choice", job.choice, elements);
}

static void record_view(trial *t, lace_view view) {
    view.data = download(t, view.data, (size_t)lace_view_bytes(&view));
    double *values = host_array(t, view.rows * view.columns, sizeof *values);
    for (int64_t i = 0; i < view.rows * view.columns; i++) {
        const double value = lace_view_at(&view, i / view.columns, i % view.columns);
        values[i] = isnan(value) ? 1000.0 : value;
    }
    record_values(t, "to", values, view.rows * view.columns, EXACT);
}

void case_gather_rows(trial *t) {
    const int32_t channels = draw_channels(t, 100);
    const int32_t rows = 1 + draw_rows(t, 300000 / (channels + 10)), sources = 1 + rows / 2;
    lace_row_gather job = {draw_matrix(t, "x", sources, channels)};
    const lace_merge merge = draw_merge(t, rows, sources + one_in(t, 2));
    int32_t count = sources;
    if (!one_in(t, 4)) {
        job.index = merge.site_of_row;
        count = rows;
    }
    if (one_in(t, 3)) job.picks = draw_index(t, count, -1, count - 1);
    if (one_in(t, 3)) {
        job.to = (lace_view){.type = LACE_ARRAY_INT32, count, 1, one_in(t, 2) ? 12 : 0};
        if (one_in(t, 2)) job.class_ids = draw_index(t, channels + 1, 0, 999);
    } else {
        job.to = draw_layout(t, count, channels);
        if (job.index && one_in(t, 3)) job.shared_by = merge.first;
        if (one_in(t, 4)) job.choice = draw_index(t, (int64_t)sources * channels, -1, 3);
        if (one_in(t, 3)) job.scale = draw_floats(t, "scale", channels, -2.0, 2.0);
    }
    job.to.data = output_bytes(t, (size_t)lace_view_bytes(&job.to));
    KERNEL(t, gather_rows, &job);
    record_view(t, job.to);
}

void case_find_excess(trial *t) {
    const int32_t channels = draw_channels(t, 40);
    const int32_t rows = 1 + draw_rows(t, 300000 / (channels + 10));
    const int32_t bad = one_in(t, 3) ? -1 : draw_int(t, 0, rows - 1);
    const lace_view view = draw_view(t, rows, channels, bad);
    const float *scale = one_in(t, 2) ? draw_floats(t, "scale", channels, 0.5, 1.0) : NULL;
    int32_t *found = changing_bytes(t, &(int32_t){0}, sizeof *found);
    KERNEL(t, find_excess, &view, scale, 2.5F, found);
    const int32_t got = *(int32_t *)download(t, found, sizeof *found);
    if (got != (bad < 0 ? 0 : rows - bad)) fault(t, "%d rows from the fault in row %d", got, bad);
}

void case_sites_select(trial *t) {
    lace_sites sites;
    draw_sites(t, draw_field_kind(t), is_large(t) ? 50000 : 1000, &sites);
    const int width = 1 + sites.field.dims;
    float *scores = draw_values(t, "scores", sites.count, -2.0, 2.0);
    const bool ties = one_in(t, 2);
    for (int64_t i = 0; ties && i < sites.count; i++)
        scores[i] = one_in(t, 20) ? NAN : truncf(scores[i]);
    lace_selection job = {&sites, input_matrix(t, scores, sites.count, 1)};
    job.threshold = (float)draw_int(t, -9, 5) / 4;
    if (!one_in(t, 3)) job.most = draw_int(t, 1, 1 + (int32_t)sites.count / 4);
    if (one_in(t, 3)) job.also = draw_index(t, sites.count, 0, 1);
    describe(t, " threshold=%g most=%d", job.threshold, job.most);
    int32_t *coords = output_ints(t, sites.count * width);
    int64_t count = -1;
    CALL(t, sites_select, &job, coords, &count);
    record_host_ints(t, "count", &(int32_t){(int32_t)count}, 1);
    record_ints(t, "coords", coords, count * width);
}

void case_locate(trial *t) {
    const cloud from = draw_cloud(t, draw_field_kind(t), draw_int(t, 1, 4), draw_rows(t, 30000));
    lace_sites fine = {0}, coarse = {0};
    lace_merge merge = {0}, unused = {0};
    make_sites(t, &from, &fine, &merge);
    make_sites(t, &from, &coarse, &unused);
    settle_sites(t);
    lace_cover cover = {&fine, one_in(t, 2) ? &fine : &coarse, one_in(t, 2) ? &merge : NULL};
    const int32_t widest = one_in(t, 2) ? 1 : 3;
    for (int axis = 0; axis < LACE_MAX_DIMS; axis++) cover.width[axis] = draw_int(t, 1, widest);
    cover.presence = one_in(t, 3);
    int32_t *found = output_ints(t, lace_cover_rows(&cover));
    CALL(t, sites_locate, &cover, found);
    record_ints(t, "found", found, lace_cover_rows(&cover));
}

/* Near the sites, some of them on one, and a few in no sample or not finite. */
static lace_view draw_points(trial *t, const lace_sites *sites, const lace_corners *job) {
    const int32_t width = 1 + sites->field.dims;
    const int64_t rows = sites->count ? draw_int(t, 0, 2 * (int32_t)sites->count) : 3;
    int32_t *coords = output_ints(t, sites->count * width);
    CALL(t, sites_coords, sites, coords);
    coords = download(t, coords, (size_t)(sites->count * width) * sizeof *coords);
    double *points = host_array(t, rows * width, sizeof *points);
    for (double *point = points; point < points + rows * width; point += width) {
        const int64_t near = sites->count ? draw_int(t, 0, (int32_t)sites->count - 1) : -1;
        for (int32_t column = 0; column < width; column++) {
            point[column] = near < 0 ? 0 : coords[near * width + column];
            if (column)
                point[column] = (point[column] + draw_int(t, -9, 9) / 8.0) * job->width[column - 1];
        }
        if (one_in(t, 50)) point[draw_int(t, 0, width - 1)] = one_in(t, 2) ? NAN : -1e12;
    }
    return (lace_view){NULL,
                       (void *)input_bytes(t, points, (size_t)(rows * width) * sizeof *points),
                       LACE_ARRAY_FLOAT64, rows, width};
}

void case_corners(trial *t) {
    const int32_t channels = draw_channels(t, 70);
    lace_sites sites;
    draw_sites(t, draw_field_kind(t), (is_large(t) ? 200000 : 10000) / (channels + 20), &sites);
    const int32_t dims = sites.field.dims;
    lace_corners job = {.field = sites.field, .samples = sites.samples, .sites = &sites};
    job.offset = one_in(t, 2) ? 0.5 : 0;
    job.shift = one_in(t, 2) ? -0.5 : 0;
    for (int axis = 0; axis < dims; axis++) job.width[axis] = draw_int(t, 1, 3);
    job.points = draw_points(t, &sites, &job);
    const int64_t entries = job.points.rows << dims;
    job.coords = output_ints(t, entries * (1 + dims));
    job.index = output_ints(t, entries);
    job.weights = output_bytes(t, (size_t)entries * sizeof(float));
    CALL(t, sites_corners, &job);
    record_ints(t, "coords", job.coords, entries * (1 + dims));
    record_ints(t, "index", job.index, entries);
    record_floats(t, "weights", job.weights, entries, ABOUT(1.0));

    int32_t *first = output_ints(t, sites.count + 2), *members = output_ints(t, entries);
    CALL(t, index_group, job.index, entries, sites.count + 1, first, members);
    lace_blend blend = {{entries, job.index, first, members}, job.weights, dims, one_in(t, 2)};
    describe(t, " channels=%d%s", channels, blend.splat ? " splat" : "");
    blend.x = draw_matrix(t, "x", blend.splat ? job.points.rows : sites.count, channels);
    blend.y = output_matrix(t, blend.splat ? sites.count : job.points.rows, channels);
    KERNEL(t, blend_rows, &blend);
    record_matrix(t, "y", blend.y, ABOUT(2.0));
}

void case_spread_gradient(trial *t) {
    const int32_t planes = draw_int(t, 1, 9);
    lace_update_part part = {.planes = planes};
    part.rows = draw_subset(t, draw_int(t, 1, 40), one_in(t, 2));
    part.columns = draw_subset(t, draw_int(t, 1, 40), one_in(t, 2));
    const int64_t count = (int64_t)planes * part.rows.count * part.columns.count;
    const int64_t total = (int64_t)planes * part.rows.total * part.columns.total;
    float *whole =
        changing_bytes(t, draw_values(t, "whole", total, 3.0, 4.0), total * sizeof *whole);
    const float *compact = draw_floats(t, "compact", count, -1.0, 1.0);
    KERNEL(t, spread_gradient, &part, compact, whole);
    record_floats(t, "spread", whole, total, EXACT);
}
