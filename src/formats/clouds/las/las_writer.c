#include "formats/clouds/las/las_writer.h"

#include "formats/containers/scalar.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

enum { OLD_RETURNS = 5, NAME_BYTES = 32, WAVEFORM_ID = 65535 };

/* These hold places in the old file, or say how its points were packed. */
static bool is_stale(const lace_las_record *record) {
    enum { ANY = -1, LAX_INDEX = 30 };
    static const struct {
        const char *owner;
        int32_t id;
    } stale[] = {{"laszip encoded", ANY}, {"copc", ANY}, {"entwine", ANY}, {"LAStools", LAX_INDEX}};
    for (int i = 0; i < LACE_COUNT_OF(stale); i++)
        if (strcmp(record->owner, stale[i].owner) == 0 &&
            (stale[i].id == ANY || stale[i].id == record->id))
            return true;
    return false;
}

/* Formats from 6 on must have the flag, but not at the price of hiding GeoTIFF keys. */
static void mend_encoding(lace_las_writer *writer) {
    const lace_las_file *source = writer->source;
    const bool wkt = lace_las_find(source, "LASF_Projection", LACE_VLR_WKT);
    const bool keys = lace_las_find(source, "LASF_Projection", LACE_VLR_GEO_KEYS);
    if (writer->layout.minor_version >= 4 &&
        (writer->layout.extended ? wkt || !keys : wkt && !keys))
        writer->header[LACE_LAS_ENCODING] |= LACE_LAS_WKT;
}

static void begin_copy(lace_las_writer *writer) {
    const lace_las_file *source = writer->source;
    const char *bytes = source->header.data;
    lace_las_layout *layout = &writer->layout;
    *layout = source->layout;
    memcpy(writer->header, bytes, (size_t)LACE_MIN(layout->header_bytes, LACE_LAS_HEADER_BYTES));
    lace_writer_write(writer->file, bytes, (size_t)layout->header_bytes);
    int64_t at = layout->header_bytes, kept = 0;
    for (int64_t i = 0; i < source->record_count && !source->records[i].extended; i++) {
        const lace_las_record *record = &source->records[i];
        if (is_stale(record)) {
            layout->points_start -= record->end - at;
        } else {
            lace_writer_write(writer->file, bytes + at, (size_t)(record->end - at));
            kept++;
        }
        at = record->end;
    }
    lace_writer_write(writer->file, bytes + at, (size_t)(source->header.size - at));
    lace_write_unsigned(writer->header + LACE_LAS_VLR_COUNT, 4, (uint64_t)kept);
    mend_encoding(writer);
}

/* The step is a tenth of a millimetre, or the next power of ten that suits the cloud's size. */
static lace_status choose_steps(lace_las_writer *writer, const lace_cloud_summary *summary) {
    static const double usual = 1e-4, finest = 2e-9, coarsest = 0.02, fewest_steps = 1000;
    /* A few strays must not cost the others their precision. */
    const bool strays =
        summary->near > summary->finite - summary->finite / 10 - 2 && summary->near > 0;
    const double *low = strays ? summary->near_low : summary->low,
                 *high = strays ? summary->near_high : summary->high;
    double widest = 0;
    for (int axis = 0; axis < 3; axis++) widest = fmax(widest, high[axis] - low[axis]);
    for (int axis = 0; axis < 3; axis++) {
        const double offset = floor(low[axis]);
        double step = usual;
        while (widest > 0 && widest < fewest_steps * step && step > finest) step /= 10;
        while (high[axis] - offset > step * INT32_MAX && step < coarsest) step *= 10;
        if (step > coarsest)
            return LACE_FAIL(LACE_ERROR_DATA,
                             "%s: %c runs from %g to %g, too far for LAS to hold in fine steps; "
                             "write .ply or .label instead",
                             writer->source_path, 'x' + axis, low[axis], high[axis]);
        writer->layout.scale[axis] = step;
        writer->layout.offset[axis] = offset;
        lace_write_double(writer->header + LACE_LAS_SCALE + 8 * axis, step);
        lace_write_double(writer->header + LACE_LAS_OFFSET + 8 * axis, offset);
    }
    return LACE_OK;
}

/* Whole numbers that fit stay as they are. Others are spread over the 16 bits, in order. */
static void choose_intensities(lace_las_writer *writer, const lace_cloud_summary *summary) {
    const double low = summary->intensity_low,
                 high = fmax(summary->intensity_high, low < 0 ? 0 : 1);
    const bool fit = !summary->intensity_fractions && low == 0 && high > 1 && high <= UINT16_MAX;
    writer->intensity_offset = low;
    writer->intensity_factor = fit ? 1 : UINT16_MAX / (high - low);
}

/* Nothing is known of the coordinate system but, perhaps, its units. */
static void describe_units(const double metres[2], lace_buffer *record) {
    static const char owner[] = "LASF_Projection";
    const char *names[] = {metres[0] == 1 ? "metre" : "unit", metres[1] == 1 ? "metre" : "unit"};
    lace_buffer_append(record, (char[LACE_VLR_HEAD_BYTES]){0}, LACE_VLR_HEAD_BYTES);
    lace_buffer_print(record,
                      "COMPD_CS[\"local\",LOCAL_CS[\"local\",LOCAL_DATUM[\"unknown\",32767],"
                      "UNIT[\"%s\",%.17g],AXIS[\"X\",EAST],AXIS[\"Y\",NORTH]],VERT_CS[\"local\","
                      "VERT_DATUM[\"unknown\",2005],UNIT[\"%s\",%.17g],AXIS[\"Z\",UP]]]%c",
                      names[0], metres[0], names[1], metres[1], '\0');
    if (record->status != LACE_OK) return;
    memcpy(record->data + LACE_VLR_OWNER, owner, sizeof owner);
    lace_write_unsigned(record->data + LACE_VLR_ID, 2, LACE_VLR_WKT);
    lace_write_unsigned(record->data + LACE_VLR_LENGTH, 2,
                        (uint64_t)record->size - LACE_VLR_HEAD_BYTES);
}

/* LAS 1.4, in point format 6 or, with colours, 7. */
static lace_status begin_new(lace_las_writer *writer, const lace_cloud_summary *summary) {
    const lace_las_format *format =
        &lace_las_formats[LACE_LAS_FIRST_EXTENDED_FORMAT + summary->has_colors];
    writer->layout =
        (lace_las_layout){format, .extended = true, .minor_version = 4,
                          .header_bytes = LACE_LAS_HEADER_BYTES, .record_bytes = format->bytes};
    LACE_TRY(choose_steps(writer, summary));
    choose_intensities(writer, summary);
    char *header = writer->header;
    memcpy(header, (char[]){'L', 'A', 'S', 'F'}, 4);
    header[LACE_LAS_ENCODING] = LACE_LAS_WKT;
    header[LACE_LAS_VERSION] = 1;
    header[LACE_LAS_VERSION + 1] = 4;
    lace_write_unsigned(header + LACE_LAS_HEADER_SIZE, 2, LACE_LAS_HEADER_BYTES);
    lace_write_unsigned(header + LACE_LAS_RECORD_SIZE, 2, (uint64_t)format->bytes);
    lace_writer_write(writer->file, header, LACE_LAS_HEADER_BYTES);

    lace_buffer record = {0};
    if (summary->metres[0] > 0) describe_units(summary->metres, &record);
    const lace_status status = record.status;
    lace_writer_write(writer->file, lace_buffer_span(&record).begin, (size_t)record.size);
    header[LACE_LAS_VLR_COUNT] = (char)(record.size > 0);
    writer->layout.points_start = LACE_LAS_HEADER_BYTES + record.size;
    lace_buffer_free(&record);
    return status;
}

lace_status lace_las_writer_begin(lace_las_writer *writer, const lace_cloud_summary *summary) {
    if (!writer->source) return begin_new(writer, summary);
    begin_copy(writer);
    return LACE_OK;
}

static void tally(lace_las_writer *writer, const char *record) {
    const bool first = writer->points++ == 0;
    writer->by_return[lace_las_return(&writer->layout, record, 0)]++;
    for (int axis = 0; axis < 3; axis++) {
        const int32_t steps = (int32_t)lace_read_signed(record + 4 * axis, 4);
        if (first || steps < writer->low[axis]) writer->low[axis] = steps;
        if (first || steps > writer->high[axis]) writer->high[axis] = steps;
    }
}

void lace_las_copy_point(lace_las_writer *writer, const char *source, int32_t id, char *record) {
    memcpy(record, source, (size_t)writer->layout.record_bytes);
    tally(writer, record);
    if (id < 0) return;
    if (writer->layout.extended)
        record[LACE_LAS_EXTENDED_CLASS] = (char)id;
    else
        record[LACE_LAS_FLAGS] = (char)((record[LACE_LAS_FLAGS] & ~LACE_LAS_OLD_CLASS_MASK) | id);
}

/* NaN gives `least`. */
static uint64_t clamp(double value, int least, int most) {
    return (uint64_t)lround(fmin(fmax(value, least), most));
}

void lace_las_new_point(lace_las_writer *writer, const lace_shape *shape, int64_t point, int32_t id,
                        bool withheld, char *record) {
    const lace_las_layout *layout = &writer->layout;
    /* LAS has no way to say that a point is not finite, or too far out for its steps. */
    double steps[3];
    bool placed = true;
    for (int axis = 0; axis < 3; axis++) {
        steps[axis] = (shape->xyz[3 * point + axis] - layout->offset[axis]) / layout->scale[axis];
        placed &= fabs(steps[axis]) < INT32_MAX + 0.5;
    }
    memset(record, 0, (size_t)layout->record_bytes);
    if (withheld || !placed) record[LACE_LAS_FLAGS] = LACE_LAS_WITHHELD;
    for (int axis = 0; axis < 3 && placed; axis++)
        lace_write_unsigned(record + 4 * axis, 4, (uint64_t)llround(steps[axis]));
    if (shape->intensity)
        lace_write_unsigned(
            record + LACE_LAS_INTENSITY, 2,
            clamp((shape->intensity[point] - writer->intensity_offset) * writer->intensity_factor,
                  0, UINT16_MAX));
    const float *returns = shape->returns ? shape->returns + 2 * point : (const float[]){1, 1};
    const int number = (int)clamp(returns[0], 1, LACE_LAS_MOST_RETURNS);
    record[LACE_LAS_RETURNS] =
        (char)(clamp(returns[1], number, LACE_LAS_MOST_RETURNS) << 4 | number);
    record[LACE_LAS_EXTENDED_CLASS] = (char)id;
    for (int i = 0; layout->format->color && shape->colors && i < 3; i++)
        lace_write_unsigned(
            record + layout->format->color + 2 * i, 2,
            clamp(shape->colors[3 * point + i] * (double)UINT16_MAX, 0, UINT16_MAX));
    tally(writer, record);
}

/* Bytes after the points that no record claims are of unknown use, and stay; in LAZ they are an
 * index. */
static lace_status copy_trailer(lace_las_writer *writer) {
    lace_las_file *source = writer->source;
    const lace_las_layout *layout = &writer->layout;
    const int64_t point_bytes = writer->points * layout->record_bytes;
    int64_t at = layout->points_start + point_bytes, first = 0, kept = 0, waveforms = 0;
    if (!layout->compressed && source->trailer_start == INT64_MAX)
        LACE_TRY(lace_las_copy(source, source->layout.points_start + point_bytes, INT64_MAX,
                               writer->file));
    for (int64_t i = 0; i < source->record_count; i++) {
        const lace_las_record *record = &source->records[i];
        if (!record->extended || is_stale(record)) continue;
        if (kept++ == 0) first = at;
        if (record->id == WAVEFORM_ID || layout->minor_version == 3) waveforms = at;
        LACE_TRY(lace_las_copy(source, record->start, record->end, writer->file));
        at += record->end - record->start;
    }
    if (layout->minor_version >= 3 && layout->header_bytes >= LACE_LAS_EVLR_START)
        lace_write_unsigned(writer->header + LACE_LAS_WAVEFORM_START, 8, (uint64_t)waveforms);
    if (layout->minor_version < 4) return LACE_OK;
    lace_write_unsigned(writer->header + LACE_LAS_EVLR_START, 8, (uint64_t)first);
    lace_write_unsigned(writer->header + LACE_LAS_EVLR_COUNT, 4, (uint64_t)kept);
    return LACE_OK;
}

/* LAS 1.4 fills in the older counts only for older formats, and need not then. */
static void write_counts(lace_las_writer *writer) {
    char *header = writer->header;
    const bool modern = writer->layout.minor_version >= 4;
    const bool old = !modern || (!writer->layout.extended && writer->points <= UINT32_MAX &&
                                 lace_read_unsigned(header + LACE_LAS_OLD_COUNT, 4) > 0);
    lace_write_unsigned(header + LACE_LAS_OLD_COUNT, 4, old ? (uint64_t)writer->points : 0);
    for (int i = 0; i < OLD_RETURNS; i++)
        lace_write_unsigned(header + LACE_LAS_OLD_COUNT_BY_RETURN + 4 * i, 4,
                            old ? (uint64_t)writer->by_return[i + 1] : 0);
    if (!modern) return;
    lace_write_unsigned(header + LACE_LAS_COUNT, 8, (uint64_t)writer->points);
    for (int i = 0; i < LACE_LAS_MOST_RETURNS; i++)
        lace_write_unsigned(header + LACE_LAS_COUNT_BY_RETURN + 8 * i, 8,
                            (uint64_t)writer->by_return[i + 1]);
}

/* A bound that is right to within rounding stays, to the bit. */
static void write_box(lace_las_writer *writer) {
    for (int axis = 0; axis < 3 && writer->points > 0; axis++) {
        const double step = writer->layout.scale[axis], offset = writer->layout.offset[axis];
        const double a = writer->low[axis] * step + offset, b = writer->high[axis] * step + offset;
        const double ends[] = {fmax(a, b), fmin(a, b)};
        for (int end = 0; end < 2; end++) {
            char *at = writer->header + LACE_LAS_BOX + 8 * (2 * axis + end);
            if (!(fabs(lace_read_real(at, 8) - ends[end]) < fabs(step) / 2))
                lace_write_double(at, ends[end]);
        }
    }
}

/* The date is that of the points, never today's, so that the same input gives the same bytes. */
static void write_origin(lace_las_writer *writer) {
    enum { LAST_DAY = 366, FIRST_YEAR = 1000, LAST_YEAR = 9999 };
    char *header = writer->header;
    if (!header[LACE_LAS_SYSTEM])
        strncpy(header + LACE_LAS_SYSTEM, writer->source ? "MODIFICATION" : "OTHER", NAME_BYTES);
    if (!header[LACE_LAS_SOFTWARE]) strncpy(header + LACE_LAS_SOFTWARE, "lacenet", NAME_BYTES);
    const uint64_t day = lace_read_unsigned(header + LACE_LAS_DAY, 2);
    const uint64_t year = lace_read_unsigned(header + LACE_LAS_YEAR, 2);
    if (day >= 1 && day <= LAST_DAY && year >= FIRST_YEAR && year <= LAST_YEAR) return;
    struct stat info;
    struct tm date = {0};
    if (stat(writer->source_path, &info) == 0) gmtime_r(&info.st_mtime, &date);
    lace_write_unsigned(header + LACE_LAS_DAY, 2, (uint64_t)date.tm_yday + 1);
    lace_write_unsigned(header + LACE_LAS_YEAR, 2, (uint64_t)date.tm_year + 1900);
}

lace_status lace_las_writer_end(lace_las_writer *writer) {
    const lace_las_layout *layout = &writer->layout;
    if (writer->source) LACE_TRY_IN(copy_trailer(writer), "%s", writer->source_path);
    writer->header[LACE_LAS_FORMAT] = (char)(layout->format - lace_las_formats);
    lace_write_unsigned(writer->header + LACE_LAS_POINTS_START, 4, (uint64_t)layout->points_start);
    write_counts(writer);
    write_box(writer);
    write_origin(writer);
    lace_writer_rewrite_start(writer->file, writer->header,
                              (size_t)LACE_MIN(layout->header_bytes, LACE_LAS_HEADER_BYTES));
    return LACE_OK;
}
