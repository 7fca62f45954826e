#include "formats/clouds/las.h"

#include "formats/clouds/laz.h"
#include "formats/clouds/shape_builder.h"
#include "formats/clouds/shape_formats.h"

#include <math.h>
#include <string.h>

enum { FORMAT_MASK = 0x3F, LAZ_BATCH_BYTES = 1 << 22 };

const lace_las_format lace_las_formats[] = {
    {20},
    {28, .time = 20},
    {26, .color = 20},
    {34, .time = 20, .color = 28},
    {57, .time = 20, .waveform = 28},
    {63, .time = 20, .color = 28, .waveform = 34},
    {30, .time = 22},
    {36, .time = 22, .color = 30},
    {38, .time = 22, .color = 30, .infrared = 36},
    {59, .time = 22, .waveform = 30},
    {67, .time = 22, .color = 30, .infrared = 36, .waveform = 38}};

static bool recognise_las(lace_span start) {
    return start.end - start.begin >= 4 && memcmp(start.begin, "LASF", 4) == 0;
}

static lace_status read_point_format(const char *header, lace_las_layout *layout) {
    const int code = (uint8_t)header[LACE_LAS_FORMAT], number = code & FORMAT_MASK;
    if (number >= LACE_COUNT_OF(lace_las_formats))
        return LACE_FAIL(LACE_ERROR_DATA, "LAS has no point format %d", number);
    layout->format = &lace_las_formats[number];
    layout->extended = number >= LACE_LAS_FIRST_EXTENDED_FORMAT;
    layout->compressed = code != number;
    layout->record_bytes = (int32_t)lace_read_unsigned(header + LACE_LAS_RECORD_SIZE, 2);
    if (layout->record_bytes < layout->format->bytes)
        return LACE_FAIL(LACE_ERROR_DATA, "point format %d needs %d bytes a record, not %d", number,
                         layout->format->bytes, layout->record_bytes);
    for (int axis = 0; axis < 3; axis++) {
        layout->scale[axis] = lace_read_real(header + LACE_LAS_SCALE + 8 * axis, 8);
        layout->offset[axis] = lace_read_real(header + LACE_LAS_OFFSET + 8 * axis, 8);
        if (!isfinite(layout->scale[axis]) || !isfinite(layout->offset[axis]))
            return LACE_FAIL(LACE_ERROR_DATA, "the header's scale or offset is not finite");
    }
    return LACE_OK;
}

lace_status lace_las_read_layout(lace_span start, lace_las_layout *layout) {
    const char *header = start.begin;
    if (!recognise_las(start))
        return LACE_FAIL(LACE_ERROR_DATA, "not a LAS file: it does not begin with \"LASF\"");
    if (start.end - header < LACE_LAS_OLD_HEADER_BYTES)
        return LACE_FAIL(LACE_ERROR_DATA, "the LAS header is cut short");
    const int major = (uint8_t)header[LACE_LAS_VERSION];
    const int minor = (uint8_t)header[LACE_LAS_VERSION + 1];
    if (major != 1) return LACE_FAIL(LACE_ERROR_DATA, "there is no LAS %d.%d", major, minor);

    *layout = (lace_las_layout){
        .header_bytes = (int32_t)lace_read_unsigned(header + LACE_LAS_HEADER_SIZE, 2),
        .points_start = (int64_t)lace_read_unsigned(header + LACE_LAS_POINTS_START, 4),
        .points = (int64_t)lace_read_unsigned(header + LACE_LAS_OLD_COUNT, 4)};
    const int least = minor >= 4 ? LACE_LAS_HEADER_BYTES : LACE_LAS_OLD_HEADER_BYTES;
    if (start.end - header < least)
        return LACE_FAIL(LACE_ERROR_DATA, "the LAS header is cut short");
    if (layout->header_bytes < least || layout->points_start < layout->header_bytes)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "a LAS 1.%d header cannot have %d bytes with points from byte %lld", minor,
                         layout->header_bytes, (long long)layout->points_start);
    const uint64_t count = minor >= 4 ? lace_read_unsigned(header + LACE_LAS_COUNT, 8) : 0;
    if (count > 0) layout->points = (int64_t)LACE_MIN(count, INT64_MAX);
    return read_point_format(header, layout);
}

static void read_record(const lace_las_layout *layout, const char *record, double *values) {
    const uint8_t *bytes = (const uint8_t *)record;
    for (int axis = 0; axis < 3; axis++)
        values[axis] = (double)lace_read_signed(record + 4 * axis, 4) * layout->scale[axis] +
                       layout->offset[axis];
    values[LACE_ROLE_INTENSITY] = (double)lace_read_unsigned(record + LACE_LAS_INTENSITY, 2);
    const int bits = layout->extended ? 4 : 3, mask = (1 << bits) - 1;
    values[LACE_ROLE_RETURN] = bytes[LACE_LAS_RETURNS] & mask;
    values[LACE_ROLE_RETURN_COUNT] = (bytes[LACE_LAS_RETURNS] >> bits) & mask;
    values[LACE_ROLE_LABEL] = layout->extended ? bytes[LACE_LAS_EXTENDED_CLASS]
                                               : bytes[LACE_LAS_FLAGS] & LACE_LAS_OLD_CLASS_MASK;
    for (int i = 0; layout->format->color && i < 3; i++)
        values[LACE_ROLE_RED + i] =
            (double)lace_read_unsigned(record + layout->format->color + 2 * i, 2);
}

lace_status lace_las_decode(const lace_las_layout *layout, const char *records, int64_t count,
                            lace_pool *pool, lace_raw *raw) {
    lace_shape_builder builder = {pool, .full_intensity = UINT16_MAX, .full_color = UINT16_MAX};
    lace_shape_declare(&builder, LACE_ROLE_X, 4);
    lace_shape_declare(&builder, LACE_ROLE_RETURN, 3);
    if (layout->format->color) lace_shape_declare(&builder, LACE_ROLE_RED, 3);
    LACE_TRY(lace_shape_reserve(&builder, count));
    double values[LACE_ROLE_COUNT] = {0};
    for (int64_t i = 0; i < count; i++) {
        read_record(layout, records + i * layout->record_bytes, values);
        LACE_TRY(lace_shape_add_point(&builder, values));
    }
    lace_shape_finish(&builder, raw);
    return LACE_OK;
}

lace_status lace_las_cut_short(const lace_las_layout *layout, int64_t held) {
    return LACE_FAIL(LACE_ERROR_DATA, "the header promises %lld points, but the file holds %lld",
                     (long long)layout->points, (long long)held);
}

/* Memory is taken as points really come, since the header's count cannot be checked first. */
static lace_status unpack_all(lace_laz *laz, const lace_las_layout *layout, char **records) {
    int64_t capacity = 0;
    for (int64_t done = 0, count; done < layout->points; done += count) {
        count = LACE_MIN(layout->points - done, LAZ_BATCH_BYTES / layout->record_bytes);
        LACE_TRY(lace_reserve(records, &capacity, done + count, (size_t)layout->record_bytes));
        LACE_TRY(lace_laz_read(laz, count, *records + done * layout->record_bytes));
    }
    return LACE_OK;
}

static lace_status parse_compressed(const char *path, const lace_las_layout *layout,
                                    lace_pool *scratch, lace_raw *raw) {
    lace_laz *laz;
    char *records = NULL;
    LACE_TRY(lace_laz_open(path, layout, &laz));
    lace_status status = unpack_all(laz, layout, &records);
    if (status == LACE_OK) status = lace_las_decode(layout, records, layout->points, scratch, raw);
    lace_free(records);
    lace_laz_close(laz);
    return status;
}

static lace_status parse_las(const char *path, lace_span contents, const lace_open_options *options,
                             lace_pool *scratch, lace_raw *raw) {
    (void)options;
    lace_las_layout layout;
    LACE_TRY(lace_las_read_layout(contents, &layout));
    const int64_t bytes = contents.end - contents.begin - layout.points_start;
    if (bytes < 0) return lace_las_cut_short(&layout, 0);
    if (layout.compressed) return parse_compressed(path, &layout, scratch, raw);
    if (layout.points > bytes / layout.record_bytes)
        return lace_las_cut_short(&layout, bytes / layout.record_bytes);
    return lace_las_decode(&layout, contents.begin + layout.points_start, layout.points, scratch,
                           raw);
}

const lace_format lace_format_las = {.name = "las",
                                     .kind = LACE_RAW_CLOUD,
                                     .suffixes = (const char *const[]){".las", ".laz", NULL},
                                     .recognise = recognise_las,
                                     .parse = parse_las};
