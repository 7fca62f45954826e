#include "formats/clouds/las/las.h"

#include "formats/containers/scalar.h"

#include <math.h>
#include <string.h>

enum { FORMAT_MASK = 0x3F };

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

bool lace_las_recognise(lace_span start) {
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
        if (layout->scale[axis] == 0 && layout->points > 0)
            return LACE_FAIL(LACE_ERROR_DATA, "the header's scale for %c is 0", 'x' + axis);
    }
    return LACE_OK;
}

lace_status lace_las_read_layout(lace_span start, lace_las_layout *layout) {
    const char *header = start.begin;
    if (!lace_las_recognise(start))
        return LACE_FAIL(LACE_ERROR_DATA, "not a LAS file: it does not begin with \"LASF\"");
    if (start.end - header < LACE_LAS_OLD_HEADER_BYTES)
        return LACE_FAIL(LACE_ERROR_DATA, "the LAS header is cut short");
    const int major = (uint8_t)header[LACE_LAS_VERSION];
    const int minor = (uint8_t)header[LACE_LAS_VERSION + 1];
    if (major != 1) return LACE_FAIL(LACE_ERROR_DATA, "there is no LAS %d.%d", major, minor);

    *layout = (lace_las_layout){
        .minor_version = minor,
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
    if (count > 0 && count <= UINT32_MAX && (int64_t)count != layout->points)
        layout->rival_count = layout->points;
    if (count > 0) layout->points = (int64_t)LACE_MIN(count, INT64_MAX);
    return read_point_format(header, layout);
}
