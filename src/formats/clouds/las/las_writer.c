#include "formats/clouds/las/las_writer.h"

#include "formats/clouds/las/extra_bytes.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

enum { OLD_RETURNS = 5, NAME_BYTES = 32, WAVEFORM_ID = 65535 };

/* These hold places in the old file, say how its points were packed, or are written anew. */
static bool is_stale(const lace_las_writer *writer, const lace_las_record *record) {
    enum { ANY = -1, LAX_INDEX = 30 };
    static const struct {
        const char *owner;
        int32_t id;
    } stale[] = {{"laszip encoded", ANY}, {"copc", ANY}, {"entwine", ANY}, {"LAStools", LAX_INDEX}};
    if (writer->with_confidence && record->id == LACE_VLR_EXTRA_BYTES &&
        strcmp(record->owner, "LASF_Spec") == 0)
        return true;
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
    int64_t at = layout->header_bytes;
    for (int64_t i = 0; i < source->record_count && !source->records[i].extended; i++) {
        const lace_las_record *record = &source->records[i];
        if (!is_stale(writer, record)) {
            lace_buffer_append(&writer->records, bytes + at, (size_t)(record->end - at));
            writer->record_count++;
        }
        at = record->end;
    }
    writer->spare = (lace_span){bytes + at, bytes + source->header.size};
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

static lace_status add_record(lace_las_writer *writer, const char *owner, int32_t id,
                              const lace_buffer *body) {
    char head[LACE_VLR_HEAD_BYTES] = {0};
    LACE_TRY(body->status);
    memcpy(head + LACE_VLR_OWNER, owner, strlen(owner) + 1);
    lace_write_unsigned(head + LACE_VLR_ID, 2, (uint64_t)id);
    lace_write_unsigned(head + LACE_VLR_LENGTH, 2, (uint64_t)body->size);
    lace_buffer_append(&writer->records, head, sizeof head);
    lace_buffer_append(&writer->records, body->data, (size_t)body->size);
    writer->record_count++;
    return LACE_OK;
}

/* Nothing is known of the coordinate system but, perhaps, its units. */
static lace_status describe_units(lace_las_writer *writer, const double metres[2]) {
    const char *names[] = {metres[0] == 1 ? "metre" : "unit", metres[1] == 1 ? "metre" : "unit"};
    lace_buffer text = {0};
    lace_buffer_print(&text,
                      "COMPD_CS[\"local\",LOCAL_CS[\"local\",LOCAL_DATUM[\"unknown\",32767],"
                      "UNIT[\"%s\",%.17g],AXIS[\"X\",EAST],AXIS[\"Y\",NORTH]],VERT_CS[\"local\","
                      "VERT_DATUM[\"unknown\",2005],UNIT[\"%s\",%.17g],AXIS[\"Z\",UP]]]%c",
                      names[0], metres[0], names[1], metres[1], '\0');
    const lace_status status = add_record(writer, "LASF_Projection", LACE_VLR_WKT, &text);
    lace_buffer_free(&text);
    return status;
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
    return summary->metres[0] > 0 ? describe_units(writer, summary->metres) : LACE_OK;
}

static lace_status add_confidence(lace_las_writer *writer) {
    lace_buffer fields = {0};
    lace_status status = writer->source ? lace_extra_fields_read(writer->source, &fields) : LACE_OK;
    if (status == LACE_OK)
        status = lace_extra_confidence(&writer->layout, &fields, &writer->confidence_at);
    if (status == LACE_OK) status = add_record(writer, "LASF_Spec", LACE_VLR_EXTRA_BYTES, &fields);
    lace_buffer_free(&fields);
    return status;
}

/* Writes all that comes before the points. The header is put right at the end. */
static lace_status write_start(lace_las_writer *writer) {
    lace_las_layout *layout = &writer->layout;
    const int64_t spare = writer->spare.end - writer->spare.begin;
    LACE_TRY(writer->records.status);
    lace_writer_write(writer->file, writer->source ? writer->source->header.data : writer->header,
                      (size_t)layout->header_bytes);
    lace_writer_write(writer->file, writer->records.data, (size_t)writer->records.size);
    lace_writer_write(writer->file, writer->spare.begin, (size_t)spare);
    layout->points_start = layout->header_bytes + writer->records.size + spare;
    return LACE_OK;
}

lace_status lace_las_writer_begin(lace_las_writer *writer, const lace_cloud_summary *summary) {
    if (writer->source)
        begin_copy(writer);
    else
        LACE_TRY(begin_new(writer, summary));
    if (writer->with_confidence) LACE_TRY_IN(add_confidence(writer), "%s", writer->source_path);
    if (!writer->compressed) return write_start(writer);
    LACE_TRY_IN(lace_laz_create(writer->path, &writer->layout, &writer->laz), "%s", writer->path);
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
    memcpy(record, source, (size_t)writer->source->layout.record_bytes);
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

lace_status lace_las_writer_add(lace_las_writer *writer, const char *records, int64_t count) {
    if (writer->laz)
        LACE_TRY_IN(lace_laz_write(writer->laz, count, records), "%s", writer->path);
    else
        lace_writer_write(writer->file, records, (size_t)(count * writer->layout.record_bytes));
    return LACE_OK;
}

static lace_status write_packed(lace_las_writer *writer, int64_t *bytes) {
    LACE_TRY(lace_laz_finish(writer->laz, &writer->records));
    writer->record_count++;
    LACE_TRY(write_start(writer));
    return lace_laz_copy(writer->laz, writer->layout.points_start, writer->file, bytes);
}

/* Bytes after the points that no record claims are of unknown use, and stay where they cannot pass
 * for more points. In LAZ they are an index. */
static lace_status copy_trailer(lace_las_writer *writer, int64_t point_bytes) {
    lace_las_file *source = writer->source;
    const lace_las_layout *layout = &writer->layout;
    int64_t at = layout->points_start + point_bytes, first = 0, kept = 0, waveforms = 0;
    if (!layout->compressed && !writer->compressed && source->trailer_start == INT64_MAX &&
        layout->record_bytes == source->layout.record_bytes)
        LACE_TRY(lace_las_copy(source, source->layout.points_start + point_bytes, INT64_MAX,
                               writer->file));
    for (int64_t i = 0; i < source->record_count; i++) {
        const lace_las_record *record = &source->records[i];
        if (!record->extended || is_stale(writer, record)) continue;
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
    enum { COMPRESSED = 0x80 };
    int64_t point_bytes = writer->points * layout->record_bytes;
    if (writer->laz) LACE_TRY_IN(write_packed(writer, &point_bytes), "%s", writer->path);
    if (writer->source) LACE_TRY_IN(copy_trailer(writer, point_bytes), "%s", writer->source_path);
    writer->header[LACE_LAS_FORMAT] =
        (char)((layout->format - lace_las_formats) | (writer->laz ? COMPRESSED : 0));
    lace_write_unsigned(writer->header + LACE_LAS_RECORD_SIZE, 2, (uint64_t)layout->record_bytes);
    lace_write_unsigned(writer->header + LACE_LAS_VLR_COUNT, 4, (uint64_t)writer->record_count);
    lace_write_unsigned(writer->header + LACE_LAS_POINTS_START, 4, (uint64_t)layout->points_start);
    write_counts(writer);
    write_box(writer);
    write_origin(writer);
    lace_writer_rewrite_start(writer->file, writer->header,
                              (size_t)LACE_MIN(layout->header_bytes, LACE_LAS_HEADER_BYTES));
    return LACE_OK;
}

void lace_las_writer_free(lace_las_writer *writer) {
    lace_laz_close(writer->laz);
    lace_buffer_free(&writer->records);
}
