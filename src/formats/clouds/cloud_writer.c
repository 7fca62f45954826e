#include "formats/clouds/cloud_writer.h"

#include "base/path.h"
#include "data/encoders/vector3.h"
#include "formats/containers/scalar.h"

#include <string.h>

typedef struct cloud_output cloud_output;

/* One kind of output. Its records all have the size that `begin` sets. */
typedef struct output_kind {
    lace_status (*begin)(cloud_output *output);
    void (*write_point)(const cloud_output *output, const lace_cloud_chunk *chunk, int64_t point,
                        lace_class_mark mark, char *record);
} output_kind;

struct cloud_output {
    const lace_labelled_cloud *cloud;
    const output_kind *kind;
    lace_writer *file;
    lace_pool scratch;
    int64_t record_bytes, written;
    lace_las_layout las;
};

void lace_cloud_summary_add(lace_cloud_summary *summary, const lace_shape *chunk) {
    summary->points += chunk->points;
    summary->has_intensity = chunk->intensity != NULL;
    summary->has_colors = chunk->colors != NULL;
    for (int64_t i = 0; i < chunk->points; i++) {
        const lace_v3 point = lace_v3_row(chunk->xyz, i);
        if (!lace_v3_finite(point)) continue;
        const bool first = summary->finite++ == 0;
        for (int axis = 0; axis < 3; axis++) {
            if (first || point.at[axis] < summary->low[axis]) summary->low[axis] = point.at[axis];
            if (first || point.at[axis] > summary->high[axis]) summary->high[axis] = point.at[axis];
        }
    }
}

static lace_status begin_labels(cloud_output *output) {
    output->record_bytes = sizeof(uint32_t);
    return LACE_OK;
}

static void write_label(const cloud_output *output, const lace_cloud_chunk *chunk, int64_t point,
                        lace_class_mark mark, char *record) {
    (void)output, (void)chunk, (void)point;
    lace_write_unsigned(record, sizeof(uint32_t), (uint64_t)mark.id);
}

static lace_status begin_ply(cloud_output *output) {
    const lace_cloud_summary *summary = &output->cloud->summary;
    lace_buffer header = {0};
    lace_buffer_print(&header,
                      "ply\nformat binary_little_endian 1.0\nelement vertex %lld\n"
                      "property double x\nproperty double y\nproperty double z\n"
                      "property uchar red\nproperty uchar green\nproperty uchar blue\n"
                      "property int label\n%send_header\n",
                      (long long)summary->points,
                      summary->has_intensity ? "property float intensity\n" : "");
    const lace_status status = header.status;
    if (status == LACE_OK) lace_writer_write(output->file, header.data, (size_t)header.size);
    lace_buffer_free(&header);
    output->record_bytes =
        3 * sizeof(double) + 3 + sizeof(int32_t) + (summary->has_intensity ? sizeof(float) : 0);
    return status;
}

static void write_vertex(const cloud_output *output, const lace_cloud_chunk *chunk, int64_t point,
                         lace_class_mark mark, char *record) {
    record = mempcpy(record, chunk->shape.xyz + 3 * point, 3 * sizeof(double));
    record = mempcpy(record, mark.color, sizeof mark.color);
    record = mempcpy(record, &mark.id, sizeof mark.id);
    if (output->cloud->summary.has_intensity && chunk->shape.intensity)
        memcpy(record, chunk->shape.intensity + point, sizeof(float));
}

static lace_status begin_las_copy(cloud_output *output) {
    const lace_span header = lace_cloud_reader_las_header(output->cloud->reader);
    lace_writer_write(output->file, header.begin, (size_t)(header.end - header.begin));
    output->las = *lace_cloud_reader_las(output->cloud->reader);
    output->record_bytes = output->las.record_bytes;
    return LACE_OK;
}

static void write_las_copy(const cloud_output *output, const lace_cloud_chunk *chunk, int64_t point,
                           lace_class_mark mark, char *record) {
    memcpy(record, chunk->records + point * output->record_bytes, (size_t)output->record_bytes);
    if (output->las.extended)
        record[LACE_LAS_EXTENDED_CLASS] = (char)mark.id;
    else
        record[LACE_LAS_FLAGS] =
            (char)((record[LACE_LAS_FLAGS] & ~LACE_LAS_OLD_CLASS_MASK) | mark.id);
}

/* The step is a tenth of a millimetre, or the next power of ten that spans the cloud. */
static void write_las_axis(cloud_output *output, int axis, char *header) {
    static const double finest_step = 1e-4;
    const lace_cloud_summary *summary = &output->cloud->summary;
    const double offset = floor(summary->low[axis]);
    double step = finest_step;
    while (summary->high[axis] - offset > step * INT32_MAX) step *= 10;
    output->las.scale[axis] = step;
    output->las.offset[axis] = offset;
    lace_write_double(header + LACE_LAS_SCALE + 8 * axis, step);
    lace_write_double(header + LACE_LAS_OFFSET + 8 * axis, offset);
    const double ends[] = {summary->high[axis], summary->low[axis]};
    for (int end = 0; end < 2; end++)
        lace_write_double(header + LACE_LAS_BOX + 8 * (2 * axis + end),
                          round((ends[end] - offset) / step) * step + offset);
}

/* LAS 1.4, in point format 6 or, with colours, 7. Every point is a single return. */
static lace_status begin_new_las(cloud_output *output) {
    enum { WELL_KNOWN_TEXT = 1 << 4 }; /* a flag that these formats must set */
    static const char software[] = "lacenet";
    const lace_cloud_summary *summary = &output->cloud->summary;
    const int format = LACE_LAS_FIRST_EXTENDED_FORMAT + summary->has_colors;
    output->las.format = &lace_las_formats[format];
    output->record_bytes = output->las.format->bytes;
    char header[LACE_LAS_HEADER_BYTES] = {'L',
                                          'A',
                                          'S',
                                          'F',
                                          [LACE_LAS_ENCODING] = WELL_KNOWN_TEXT,
                                          [LACE_LAS_VERSION] = 1,
                                          4,
                                          [LACE_LAS_FORMAT] = (char)format};
    memcpy(header + LACE_LAS_SOFTWARE, software, sizeof software);
    lace_write_unsigned(header + LACE_LAS_HEADER_SIZE, 2, sizeof header);
    lace_write_unsigned(header + LACE_LAS_POINTS_START, 4, sizeof header);
    lace_write_unsigned(header + LACE_LAS_RECORD_SIZE, 2, (uint64_t)output->record_bytes);
    lace_write_unsigned(header + LACE_LAS_COUNT, 8, (uint64_t)summary->points);
    lace_write_unsigned(header + LACE_LAS_COUNT_BY_RETURN, 8, (uint64_t)summary->points);
    for (int axis = 0; axis < 3; axis++) write_las_axis(output, axis, header);
    lace_writer_write(output->file, header, sizeof header);
    return LACE_OK;
}

static void write_share(char *at, float share) {
    lace_write_unsigned(at, 2, (uint64_t)lroundf(fminf(fmaxf(share, 0), 1) * UINT16_MAX));
}

/* LAS has no way to say that a point is not finite: such a one is marked as withheld. */
static void write_new_las(const cloud_output *output, const lace_cloud_chunk *chunk, int64_t point,
                          lace_class_mark mark, char *record) {
    enum { FIRST_OF_ONE = 0x11, WITHHELD = 1 << 2 };
    const lace_shape *shape = &chunk->shape;
    const lace_las_layout *las = &output->las;
    const lace_v3 place = lace_v3_row(shape->xyz, point);
    memset(record, 0, (size_t)output->record_bytes);
    if (!lace_v3_finite(place)) record[LACE_LAS_FLAGS] = WITHHELD;
    for (int axis = 0; axis < 3; axis++) {
        const double value =
            lace_v3_finite(place) ? place.at[axis] : output->cloud->summary.low[axis];
        lace_write_unsigned(record + 4 * axis, 4,
                            (uint64_t)llround((value - las->offset[axis]) / las->scale[axis]));
    }
    if (shape->intensity) write_share(record + LACE_LAS_INTENSITY, shape->intensity[point]);
    record[LACE_LAS_RETURNS] = FIRST_OF_ONE;
    record[LACE_LAS_EXTENDED_CLASS] = (char)mark.id;
    for (int i = 0; las->format->color && shape->colors && i < 3; i++)
        write_share(record + las->format->color + 2 * i, shape->colors[3 * point + i]);
}

static const output_kind labels = {begin_labels, write_label}, ply = {begin_ply, write_vertex},
                         las_copy = {begin_las_copy, write_las_copy},
                         new_las = {begin_new_las, write_new_las};

static const output_kind *kind_for(const char *path, const lace_cloud_reader *reader) {
    if (lace_path_has_suffix(path, ".label")) return &labels;
    if (lace_path_has_suffix(path, ".ply")) return &ply;
    if (!lace_path_has_suffix(path, ".las")) return NULL;
    return reader && lace_cloud_reader_las(reader) ? &las_copy : &new_las;
}

bool lace_cloud_writer_suits(const char *path) {
    return kind_for(path, NULL) || lace_path_has_suffix(path, ".laz");
}

lace_status lace_cloud_writer_check(const char *path, const lace_labelled_cloud *cloud) {
    const output_kind *kind = kind_for(path, cloud->reader);
    if (!kind || path[lace_path_plain_length(path)])
        return LACE_FAIL(LACE_ERROR_ARGUMENT,
                         "%s: a labelled cloud is written as .label, .las or .ply, uncompressed",
                         path);
    int32_t largest = kind == &ply ? INT32_MAX : kind == &labels ? UINT16_MAX : UINT8_MAX;
    if (kind == &las_copy && !lace_cloud_reader_las(cloud->reader)->extended)
        largest = LACE_LAS_OLD_CLASS_MASK;
    for (int32_t i = 0; i < cloud->class_count; i++)
        if (cloud->marks[i].id > largest)
            return LACE_FAIL(LACE_ERROR_DATA,
                             "%s: the model has a class with id %d, but this file's format holds "
                             "ids up to %d; write .ply instead",
                             path, cloud->marks[i].id, largest);
    return LACE_OK;
}

static lace_status write_chunk(void *context, const lace_cloud_chunk *chunk) {
    static const lace_class_mark unlabelled = {0, {128, 128, 128}};
    cloud_output *output = context;
    const lace_labelled_cloud *cloud = output->cloud;
    const int64_t count = chunk->shape.points;
    int32_t *classes;
    char *records;
    lace_pool_reset(&output->scratch);
    LACE_TAKE(&output->scratch, classes, count);
    LACE_TAKE(&output->scratch, records, count * output->record_bytes);
    LACE_TRY(cloud->classify(cloud->context, &chunk->shape, classes));
    for (int64_t i = 0; i < count; i++)
        output->kind->write_point(output, chunk, i,
                                  classes[i] < 0 ? unlabelled : cloud->marks[classes[i]],
                                  records + i * output->record_bytes);
    lace_writer_write(output->file, records, (size_t)(count * output->record_bytes));
    output->written += count;
    return LACE_OK;
}

static lace_status write_all(cloud_output *output) {
    const lace_labelled_cloud *cloud = output->cloud;
    LACE_TRY(output->kind->begin(output));
    LACE_TRY(lace_cloud_reader_pass(cloud->reader, write_chunk, output));
    if (output->written != cloud->summary.points)
        return LACE_FAIL(LACE_ERROR_DATA, "the cloud's file changed while it was being read");
    if (output->kind != &las_copy) return LACE_OK;
    return lace_cloud_reader_copy_las_trailer(cloud->reader, output->file);
}

lace_status lace_cloud_write(const char *path, const lace_labelled_cloud *cloud) {
    LACE_TRY(lace_cloud_writer_check(path, cloud));
    cloud_output output = {cloud, kind_for(path, cloud->reader)};
    LACE_TRY(lace_writer_open(path, &output.file));
    const lace_status status = write_all(&output);
    lace_pool_free(&output.scratch);
    if (status == LACE_OK) return lace_writer_commit(output.file);
    lace_writer_abandon(output.file);
    return status;
}
