#include "formats/clouds/las/las_points.h"

#include "data/encoders/posing.h"
#include "formats/clouds/las/crs.h"
#include "formats/clouds/shape_formats.h"

#include <math.h>
#include <string.h>

enum { LOW_NOISE = 7, HIGH_NOISE = 18 };

static lace_left_out reason_to_leave_out(const lace_las_layout *layout, const char *record) {
    if (record[LACE_LAS_FLAGS] & (layout->extended ? LACE_LAS_WITHHELD : LACE_LAS_OLD_WITHHELD))
        return LACE_WITHHELD;
    const int id = lace_las_class(layout, record);
    return id == LOW_NOISE || id == HIGH_NOISE ? LACE_NOISE : LACE_KEPT;
}

static lace_status read_geotiff(lace_las_file *file, lace_units *units) {
    static const char owner[] = "LASF_Projection";
    lace_buffer keys = {0}, doubles = {0};
    lace_status status =
        lace_las_read_record(file, lace_las_find(file, owner, LACE_VLR_GEO_KEYS), &keys);
    if (status == LACE_OK)
        status =
            lace_las_read_record(file, lace_las_find(file, owner, LACE_VLR_GEO_DOUBLES), &doubles);
    if (status == LACE_OK)
        status =
            lace_units_from_geotiff(lace_buffer_span(&keys), lace_buffer_span(&doubles), units);
    lace_buffer_free(&keys);
    lace_buffer_free(&doubles);
    return status;
}

static const lace_las_record *find_wkt(const lace_las_file *file) {
    const lace_las_record *record = lace_las_find(file, "LASF_Projection", LACE_VLR_WKT);
    return record ? record : lace_las_find(file, "liblas", LACE_VLR_WKT);
}

static lace_status read_wkt(lace_las_file *file, lace_units *units) {
    lace_buffer text = {0};
    const lace_status status = lace_las_read_record(file, find_wkt(file), &text);
    if (status == LACE_OK) lace_units_from_wkt(lace_buffer_span(&text), units);
    lace_buffer_free(&text);
    return status;
}

/* Where a file has both, the header says which counts, and the other may fill its gaps. */
static lace_status read_units(lace_las_file *file, lace_units *units) {
    const char *header = file->header.data;
    const bool wkt = header[LACE_LAS_ENCODING] & LACE_LAS_WKT;
    LACE_TRY((wkt ? read_geotiff : read_wkt)(file, units));
    LACE_TRY((wkt ? read_wkt : read_geotiff)(file, units));
    /* Projected points are often filed under no more than their datum. */
    for (int i = 0; i < 4; i++)
        if (fabs(lace_read_real(header + LACE_LAS_BOX + 8 * i, 8)) > 360) units->degrees = false;
    return LACE_OK;
}

lace_status lace_las_name_system(lace_las_file *file, lace_buffer *name) {
    const lace_las_record *keys = lace_las_find(file, "LASF_Projection", LACE_VLR_GEO_KEYS);
    const bool wkt =
        find_wkt(file) && (!keys || file->header.data[LACE_LAS_ENCODING] & LACE_LAS_WKT);
    lace_buffer body = {0};
    const lace_status status = lace_las_read_record(file, wkt ? find_wkt(file) : keys, &body);
    if (body.size)
        (wkt ? lace_name_from_wkt : lace_name_from_geotiff)(lace_buffer_span(&body), name);
    lace_buffer_free(&body);
    return status == LACE_OK ? name->status : status;
}

static lace_status choose_label(lace_span descriptions, lace_las_meaning *meaning) {
    enum { USER_DATA = 17, OLD_SOURCE = 18, SOURCE = 20, OWN_FIELDS = 3, MOST_FIELDS = 256 };
    const lace_las_layout *layout = meaning->layout;
    lace_point_column columns[MOST_FIELDS] = {{lace_span_of("classification")},
                                              {lace_span_of("user_data")},
                                              {lace_span_of("point_source_id")}};
    lace_extra_field fields[MOST_FIELDS] = {
        {0},
        {0, USER_DATA, 1, .type = {LACE_SCALAR_UNSIGNED, 1}, 1, 0, NAN},
        {0, layout->extended ? SOURCE : OLD_SOURCE, 2, .type = {LACE_SCALAR_UNSIGNED, 2}, 1, 0,
         NAN}};
    int32_t count = OWN_FIELDS, chosen;
    for (lace_extra_field next = {0};
         count < MOST_FIELDS && lace_extra_field_next(layout, descriptions, &next); count++) {
        columns[count].name = next.name;
        fields[count] = next.name.begin ? next : (lace_extra_field){0};
    }
    for (int32_t i = 0; i < count; i++) columns[i].values.type = fields[i].type;
    LACE_TRY(lace_columns_find_label(meaning->builder.options, columns, count, &chosen));
    meaning->builder.has[LACE_ROLE_LABEL] = chosen >= 0;
    if (chosen >= 0) meaning->label = fields[chosen];
    return LACE_OK;
}

static lace_status find_label(lace_las_file *file, lace_las_meaning *meaning) {
    lace_buffer descriptions = {0};
    lace_status status = lace_extra_fields_read(file, &descriptions);
    if (status == LACE_OK) status = choose_label(lace_buffer_span(&descriptions), meaning);
    lace_buffer_free(&descriptions);
    return status;
}

/* Many programs put 0 to 255 into the 16 bits. A point that is left out has no say. */
static lace_status look_for_deep_color(void *context, const char *records, int64_t count,
                                       bool *stop) {
    lace_las_meaning *meaning = context;
    const lace_las_layout *layout = meaning->layout;
    for (int64_t i = 0; i < count && !*stop; i++, records += layout->record_bytes) {
        const char *color = records + layout->format->color;
        *stop =
            (color[1] | color[3] | color[5]) && reason_to_leave_out(layout, records) == LACE_KEPT;
    }
    if (*stop) meaning->builder.full_color = UINT16_MAX;
    return LACE_OK;
}

/* All but the colours' range. */
static lace_status interpret_records(lace_las_file *file, const lace_open_options *options,
                                     lace_las_meaning *meaning) {
    *meaning = (lace_las_meaning){&file->layout, {NULL, options, .full_intensity = UINT16_MAX}};
    lace_shape_builder *builder = &meaning->builder;
    lace_shape_declare(builder, LACE_ROLE_X, 4);
    lace_shape_declare(builder, LACE_ROLE_RETURN, 3);
    if (file->layout.format->color) {
        lace_shape_declare(builder, LACE_ROLE_RED, 3);
        builder->wide_colors = true;
        builder->full_color = UINT8_MAX;
    }
    if (!options->run.units) LACE_TRY(read_units(file, &builder->units));
    if (!lace_reading_choice(options, options->run.label_column, "label_column")) return LACE_OK;
    return find_label(file, meaning);
}

lace_status lace_las_interpret(lace_las_file *file, const lace_open_options *options,
                               lace_las_meaning *meaning) {
    LACE_TRY(interpret_records(file, options, meaning));
    bool *has = meaning->builder.has;
    if (options->input && !lace_input_lists_feature(options->input, "color"))
        has[LACE_ROLE_RED] = has[LACE_ROLE_GREEN] = has[LACE_ROLE_BLUE] = false;
    return has[LACE_ROLE_RED] ? lace_las_pass(file, look_for_deep_color, meaning) : LACE_OK;
}

static void read_record(const lace_las_meaning *meaning, const char *record, double *values) {
    const lace_las_layout *layout = meaning->layout;
    for (int axis = 0; axis < 3; axis++)
        values[axis] = (double)lace_read_signed(record + 4 * axis, 4) * layout->scale[axis] +
                       layout->offset[axis];
    values[LACE_ROLE_INTENSITY] = (double)lace_read_unsigned(record + LACE_LAS_INTENSITY, 2);
    values[LACE_ROLE_RETURN] = lace_las_return(layout, record, 0);
    values[LACE_ROLE_RETURN_COUNT] = lace_las_return(layout, record, 1);
    values[LACE_ROLE_LABEL] = lace_las_class(layout, record);
    const lace_extra_field *label = &meaning->label;
    if (label->bytes) {
        const double stored = lace_scalar_read(label->type, record + label->at);
        values[LACE_ROLE_LABEL] =
            stored == label->no_data ? -1 : stored * label->scale + label->offset;
    }
    for (int i = 0; meaning->builder.has[LACE_ROLE_RED] && i < 3; i++) {
        const double level = (double)lace_read_unsigned(record + layout->format->color + 2 * i, 2);
        values[LACE_ROLE_RED + i] = LACE_MIN(level, meaning->builder.full_color);
    }
}

lace_status lace_las_decode(const lace_las_meaning *meaning, const char *records, int64_t count,
                            lace_pool *pool, lace_raw *raw) {
    lace_shape_builder builder = meaning->builder;
    builder.pool = pool;
    LACE_TRY(lace_shape_reserve(&builder, count));
    uint8_t *left_out, any = LACE_KEPT;
    LACE_TAKE(pool, left_out, count);
    double values[LACE_ROLE_COUNT] = {0};
    for (int64_t i = 0; i < count; i++, records += meaning->layout->record_bytes) {
        read_record(meaning, records, values);
        any |= left_out[i] = (uint8_t)reason_to_leave_out(meaning->layout, records);
        LACE_TRY(lace_shape_add_point(&builder, values));
    }
    LACE_TRY(lace_shape_finish(&builder, raw));
    raw->shape.left_out = any ? left_out : NULL;
    return LACE_OK;
}

typedef struct gathering {
    const lace_las_layout *layout;
    lace_buffer unpacked;
} gathering;

/* Memory is taken as LAZ points really come, since the header's count cannot be checked first. */
static lace_status gather(void *context, const char *records, int64_t count, bool *stop) {
    gathering *all = context;
    *stop = false;
    if (all->layout->compressed)
        lace_buffer_append(&all->unpacked, records, (size_t)(count * all->layout->record_bytes));
    return all->unpacked.status;
}

static lace_status read_whole(lace_las_file *file, const lace_open_options *options, gathering *all,
                              lace_pool *pool, lace_raw *raw) {
    lace_las_meaning meaning;
    LACE_TRY(lace_las_open(file));
    LACE_TRY(interpret_records(file, options, &meaning));
    LACE_TRY(lace_las_pass(file, gather, all));
    const lace_las_layout *layout = &file->layout;
    const char *records =
        layout->compressed ? all->unpacked.data : file->contents.begin + layout->points_start;
    if (layout->format->color)
        LACE_TRY(look_for_deep_color(&meaning, records, layout->points, &(bool){false}));
    return lace_las_decode(&meaning, records, layout->points, pool, raw);
}

static lace_status parse_las(const char *path, lace_span contents, const lace_open_options *options,
                             lace_pool *scratch, lace_raw *raw) {
    lace_las_file file = {path, contents};
    gathering all = {&file.layout};
    const lace_status status = read_whole(&file, options, &all, scratch, raw);
    lace_buffer_free(&all.unpacked);
    lace_las_close(&file);
    return status;
}

const lace_format lace_format_las = {.name = "las",
                                     .kind = LACE_RAW_CLOUD,
                                     .suffixes = (const char *const[]){".las", ".laz", NULL},
                                     .recognise = lace_las_recognise,
                                     .parse = parse_las,
                                     .takes = LACE_TAKES_UNITS | LACE_TAKES_LABEL};
