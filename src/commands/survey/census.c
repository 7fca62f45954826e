#include "commands/survey/census.h"

#include "backend/points.h"
#include "data/encoders/cell_table.h"
#include "data/encoders/label_map.h"
#include "formats/clouds/cloud_reader.h"
#include "formats/clouds/cloud_summary.h"
#include "formats/clouds/las/asprs.h"
#include "formats/clouds/las/las_points.h"
#include "formats/clouds/shape_formats.h"

#include <stdio.h>

/* The ground that one file covers, in square cells that are widened as they grow too many. */
typedef struct cover {
    lace_pool pools[2];
    lace_cell_table cells;
    double width;
    lace_cloud_summary summary;
} cover;

typedef struct census {
    lace_job *job;
    const lace_source *source;
    lace_pool pool;
    lace_cloud_reader *reader;
    cover ground;

    lace_cloud_summary summary;
    lace_shape facts; /* the first chunk; its arrays only tell which there are */
    bool begun, mixed_units;
    int64_t faces, triangles, left_out, damaged;
    int64_t *class_counts; /* [LACE_ID_LIMIT] */
    double area;
    lace_names systems;
} census;

static lace_status widen_cells(cover *ground) {
    const lace_cell_table fine = ground->cells;
    ground->cells = (lace_cell_table){&ground->pools[fine.pool == ground->pools]};
    ground->width *= 2;
    lace_pool_reset(ground->cells.pool);
    for (int32_t c = 0, number; c < fine.count; c++)
        LACE_TRY(lace_cell_add(&ground->cells,
                               (lace_cell){{fine.cells[c].at[0] >> 1, fine.cells[c].at[1] >> 1}},
                               &number));
    return LACE_OK;
}

static lace_status cover_points(cover *ground, const lace_shape *shape) {
    enum { MOST_CELLS = 1 << 15 };
    lace_cloud_summary_add(&ground->summary, shape);
    for (int64_t i = 0; i < shape->points; i++) {
        const double *at = shape->xyz + 3 * i;
        int32_t number;
        if (!lace_is_coordinate(at[0]) || !lace_is_coordinate(at[1])) continue;
        LACE_TRY(lace_cell_add(&ground->cells, lace_column_of(at, ground->width), &number));
        while (ground->cells.count > MOST_CELLS) LACE_TRY(widen_cells(ground));
    }
    return LACE_OK;
}

/* With so many points to a cell, hardly any is empty by chance. */
static lace_status add_area(census *work) {
    enum { CELL_POINTS = 16, FEWEST_CELLS = 4 };
    cover *ground = &work->ground;
    const lace_cloud_summary *box = &ground->summary;
    while (ground->cells.count > LACE_MAX(box->finite / CELL_POINTS, FEWEST_CELLS))
        LACE_TRY(widen_cells(ground));
    work->area += fmin(ground->cells.count * ground->width * ground->width,
                       (box->high[0] - box->low[0]) * (box->high[1] - box->low[1]));
    return LACE_OK;
}

static lace_status count_chunk(void *context, const lace_cloud_chunk *chunk) {
    census *work = context;
    const lace_shape *shape = &chunk->shape;
    if (!work->begun) work->facts = *shape;
    work->begun = true;
    work->mixed_units |= shape->metres[0] != work->facts.metres[0] ||
                         shape->metres[1] != work->facts.metres[1] ||
                         shape->in_degrees != work->facts.in_degrees;
    work->faces += shape->faces;
    work->triangles += shape->triangle_count;
    lace_cloud_summary_add(&work->summary, shape);
    for (int64_t i = 0; i < shape->points; i++) {
        work->left_out += shape->left_out && shape->left_out[i];
        if (shape->labels && shape->labels[i] >= 0 && shape->labels[i] < LACE_ID_LIMIT)
            work->class_counts[shape->labels[i]]++;
    }
    return cover_points(&work->ground, shape);
}

static lace_status count_las(census *work, const char *path) {
    LACE_TRY(lace_cloud_reader_open(path, &work->job->reading, &work->reader));
    lace_las_file *las = lace_cloud_reader_las(work->reader);
    lace_buffer name = {0};
    lace_status status = las ? lace_las_name_system(las, &name) : LACE_OK;
    if (name.size == 0) lace_buffer_print(&name, "none");
    if (status == LACE_OK) status = name.status;
    if (status == LACE_OK)
        status = lace_names_add(&work->systems, name.data, strlen(name.data), NULL);
    lace_buffer_free(&name);
    LACE_TRY_IN(status, "%s", path);
    return lace_cloud_reader_pass(work->reader, count_chunk, work);
}

static lace_status count_sample(census *work, int64_t sample) {
    const lace_source *source = work->source;
    cover *ground = &work->ground;
    lace_pool_reset(ground->pools);
    ground->cells = (lace_cell_table){ground->pools};
    ground->width = 0x1p-10;
    ground->summary = (lace_cloud_summary){0};
    if (source->file && !strcmp(source->format, lace_format_las.name)) {
        LACE_TRY(count_las(work, source->file(source, sample)));
    } else {
        lace_raw raw;
        lace_pool_reset(&work->pool);
        LACE_TRY(lace_source_get(source, sample, &work->pool, &raw));
        LACE_TRY(count_chunk(work, &(lace_cloud_chunk){raw.shape}));
    }
    return add_area(work);
}

static lace_status count_all(census *work) {
    lace_job *job = work->job;
    LACE_NEW(work->class_counts, LACE_ID_LIMIT);
    for (int64_t sample = 0; sample < work->source->count; sample++) {
        const lace_status status = count_sample(work, sample);
        lace_cloud_reader_close(work->reader);
        work->reader = NULL;
        if (status != LACE_ERROR_DATA || work->source->count == 1) LACE_TRY(status);
        if (status != LACE_OK) lace_warn(&job->warnings, "%s", lace_last_error());
        work->damaged += status != LACE_OK;
        if (lace_job_due(job))
            LACE_TRY(lace_job_report(job, "read", sample + 1, work->source->count, NULL));
    }
    return LACE_OK;
}

static lace_status put_corner(json_t *result, const char *key, const double *corner) {
    json_t *list = NULL;
    LACE_TRY(lace_put_array(result, key, &list));
    for (int axis = 0; axis < 3; axis++)
        LACE_TRY(lace_json_append(list, lace_figure(corner[axis])));
    return LACE_OK;
}

static lace_status put_attributes(json_t *result, const lace_shape *shape) {
    const struct {
        const char *name;
        const void *values;
    } attributes[] = {{"intensity", shape->intensity},
                      {"colors", shape->colors},
                      {"normals", shape->normals},
                      {"returns", shape->returns},
                      {"labels", shape->labels}};
    json_t *names = NULL;
    LACE_TRY(lace_put_array(result, "attributes", &names));
    for (int i = 0; i < LACE_COUNT_OF(attributes); i++)
        if (attributes[i].values)
            LACE_TRY(lace_json_append(names, json_string(attributes[i].name)));
    return LACE_OK;
}

static lace_status put_units(json_t *result, const census *work) {
    const double *metres = work->facts.metres;
    if (work->mixed_units) return lace_put_text(result, "unit", "not the same in all files");
    if (work->facts.in_degrees) return lace_put_text(result, "unit", "degrees");
    LACE_TRY(lace_put_text(result, "unit",
                           metres[0] == 0              ? "not stated"
                           : metres[0] == 1            ? "metres"
                           : metres[0] == LACE_FOOT    ? "feet"
                           : metres[0] == LACE_US_FOOT ? "us-feet"
                                                       : "other"));
    if (metres[0] > 0)
        LACE_TRY(lace_json_set(result, "unit_metres", json_pack("[ff]", metres[0], metres[1])));
    if (!(work->area > 0) || work->faces) return LACE_OK;
    const double unit = metres[0] > 0 ? metres[0] : 1;
    return lace_put_figure(result, metres[0] > 0 ? "points_per_m2" : "points_per_unit2",
                           (double)work->summary.finite / (work->area * unit * unit));
}

static lace_status put_systems(json_t *result, const lace_names *systems) {
    if (systems->count == 1) return lace_put_text(result, "coordinate_system", systems->items[0]);
    json_t *list = NULL;
    if (systems->count) LACE_TRY(lace_put_array(result, "coordinate_systems", &list));
    for (int32_t i = 0; i < systems->count; i++)
        LACE_TRY(lace_json_append(list, lace_any_text(systems->items[i])));
    return LACE_OK;
}

static lace_status put_classes(json_t *result, const census *work) {
    json_t *counts = NULL;
    for (int id = 0; id < LACE_ID_LIMIT; id++) {
        if (!work->class_counts[id]) continue;
        const lace_asprs_class *known =
            lace_asprs_class_of(work->source, work->job->run.label_column, id);
        char key[40];
        snprintf(key, sizeof key, "%d%s%s", id, known ? " " : "", known ? known->name : "");
        if (!counts) LACE_TRY(lace_put_object(result, "class_counts", &counts));
        LACE_TRY(lace_put_count(counts, key, work->class_counts[id]));
    }
    return LACE_OK;
}

static lace_status put_totals(json_t *result, const census *work) {
    const lace_cloud_summary *cloud = &work->summary;
    if (work->damaged) LACE_TRY(lace_put_count(result, "damaged", work->damaged));
    LACE_TRY(lace_put_count(result, "points", cloud->points));
    LACE_TRY(lace_put_count(result, "faces", work->faces));
    LACE_TRY(lace_put_count(result, "triangles", work->triangles));
    LACE_TRY(lace_put_count(result, "not_finite", cloud->points - cloud->finite));
    LACE_TRY(put_corner(result, "min", cloud->low));
    LACE_TRY(put_corner(result, "max", cloud->high));
    LACE_TRY(put_systems(result, &work->systems));
    LACE_TRY(put_units(result, work));
    if (work->left_out) LACE_TRY(lace_put_count(result, "withheld_or_noise", work->left_out));
    LACE_TRY(put_attributes(result, &work->facts));
    return put_classes(result, work);
}

lace_status lace_put_census(lace_job *job, const lace_source *source) {
    census work = {job, source, .summary = {.low = {NAN, NAN, NAN}, .high = {NAN, NAN, NAN}}};
    lace_status status = count_all(&work);
    if (status == LACE_OK) status = put_totals(job->result, &work);
    lace_pool_free(&work.pool);
    lace_pool_free(&work.ground.pools[0]);
    lace_pool_free(&work.ground.pools[1]);
    lace_names_free(&work.systems);
    lace_free(work.class_counts);
    return status;
}
