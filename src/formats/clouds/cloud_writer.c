#include "formats/clouds/cloud_writer.h"

#include "base/path.h"
#include "formats/clouds/las/las_writer.h"
#include "formats/containers/scalar.h"

#include <string.h>

typedef struct cloud_output cloud_output;

/* One kind of output. Its records all have the size that `begin` sets. A mark's id is -1 for a
 * point that gets no class. */
typedef struct output_kind {
    lace_status (*begin)(cloud_output *output);
    void (*write_point)(cloud_output *output, const lace_cloud_chunk *chunk, int64_t point,
                        lace_class_mark mark, char *record);
    int32_t largest_id;
} output_kind;

struct cloud_output {
    const lace_labelled_cloud *cloud;
    const output_kind *kind;
    lace_writer *file;
    lace_pool scratch;
    const char *path;
    int64_t record_bytes, confidence_at, written;
    lace_las_writer las;
};

static lace_status begin_labels(cloud_output *output) {
    output->record_bytes = sizeof(uint32_t);
    return LACE_OK;
}

static void write_label(cloud_output *output, const lace_cloud_chunk *chunk, int64_t point,
                        lace_class_mark mark, char *record) {
    (void)output, (void)chunk, (void)point;
    lace_write_unsigned(record, sizeof(uint32_t), (uint16_t)mark.id);
}

static lace_status begin_ply(cloud_output *output) {
    const lace_cloud_summary *summary = &output->cloud->summary;
    lace_buffer header = {0};
    lace_buffer_print(&header,
                      "ply\nformat binary_little_endian 1.0\nelement vertex %lld\n"
                      "property double x\nproperty double y\nproperty double z\n"
                      "property uchar red\nproperty uchar green\nproperty uchar blue\n"
                      "property int label\n%s%send_header\n",
                      (long long)summary->points,
                      summary->has_intensity ? "property float intensity\n" : "",
                      output->cloud->with_confidence ? "property float confidence\n" : "");
    const lace_status status = header.status;
    if (status == LACE_OK) lace_writer_write(output->file, header.data, (size_t)header.size);
    lace_buffer_free(&header);
    output->confidence_at =
        3 * sizeof(double) + 3 + sizeof(int32_t) + (summary->has_intensity ? sizeof(float) : 0);
    output->record_bytes =
        output->confidence_at + (output->cloud->with_confidence ? (int64_t)sizeof(float) : 0);
    return status;
}

static void write_vertex(cloud_output *output, const lace_cloud_chunk *chunk, int64_t point,
                         lace_class_mark mark, char *record) {
    record = mempcpy(record, chunk->shape.xyz + 3 * point, 3 * sizeof(double));
    record = mempcpy(record, mark.color, sizeof mark.color);
    record = mempcpy(record, &mark.id, sizeof mark.id);
    if (output->cloud->summary.has_intensity && chunk->shape.intensity)
        memcpy(record, chunk->shape.intensity + point, sizeof(float));
}

static lace_status begin_las(cloud_output *output) {
    lace_cloud_reader *reader = output->cloud->reader;
    output->las = (lace_las_writer){output->file,
                                    output->path,
                                    lace_cloud_reader_path(reader),
                                    lace_cloud_reader_las(reader),
                                    lace_path_has_suffix(output->path, ".laz"),
                                    output->cloud->with_confidence};
    LACE_TRY(lace_las_writer_begin(&output->las, &output->cloud->summary));
    output->record_bytes = output->las.layout.record_bytes;
    output->confidence_at = output->las.confidence_at;
    return LACE_OK;
}

static void write_las_copy(cloud_output *output, const lace_cloud_chunk *chunk, int64_t point,
                           lace_class_mark mark, char *record) {
    lace_las_copy_point(&output->las,
                        chunk->records + point * output->las.source->layout.record_bytes, mark.id,
                        record);
}

static void write_new_las(cloud_output *output, const lace_cloud_chunk *chunk, int64_t point,
                          lace_class_mark mark, char *record) {
    lace_las_new_point(&output->las, &chunk->shape, point, (uint8_t)mark.id, mark.id < 0, record);
}

static const output_kind labels = {begin_labels, write_label, UINT16_MAX},
                         ply = {begin_ply, write_vertex, INT32_MAX},
                         las_copy = {begin_las, write_las_copy, UINT8_MAX},
                         new_las = {begin_las, write_new_las, UINT8_MAX};

static const output_kind *kind_for(const char *path, lace_cloud_reader *reader) {
    if (lace_path_has_suffix(path, ".label")) return &labels;
    if (lace_path_has_suffix(path, ".ply")) return &ply;
    if (!lace_path_has_suffix(path, ".las") && !lace_path_has_suffix(path, ".laz")) return NULL;
    return reader && lace_cloud_reader_las(reader) ? &las_copy : &new_las;
}

bool lace_cloud_writer_suits(const char *path) { return kind_for(path, NULL); }

lace_status lace_cloud_writer_check(const char *path, const lace_labelled_cloud *cloud) {
    const output_kind *kind = kind_for(path, cloud->reader);
    if (!kind || path[lace_path_plain_length(path)])
        return LACE_FAIL(
            LACE_ERROR_ARGUMENT,
            "%s: a labelled cloud is written as .label, .las, .laz or .ply, without .gz or .xz",
            path);
    if (kind == &labels && cloud->with_confidence)
        return LACE_FAIL(LACE_ERROR_ARGUMENT,
                         "%s: has no place for the confidence; write .las, .laz or .ply", path);
    if (lace_path_has_suffix(path, ".laz")) LACE_TRY_IN(lace_laz_check(), "%s", path);
    int32_t largest = kind->largest_id;
    if (kind == &las_copy && !lace_cloud_reader_las(cloud->reader)->layout.extended)
        largest = LACE_LAS_OLD_CLASS_MASK;
    for (int32_t i = 0; i < cloud->class_count; i++)
        if (cloud->marks[i].id > largest)
            return LACE_FAIL(LACE_ERROR_DATA,
                             "%s: the model has a class with id %d, but this file's format holds "
                             "ids up to %d; write .ply instead",
                             path, cloud->marks[i].id, largest);
    return LACE_OK;
}

/* A copy of LAS keeps the class of any point that gets none. */
static lace_class_mark mark_of(const cloud_output *output, const lace_shape *shape, int64_t point,
                               int32_t class_number) {
    const lace_labelled_cloud *cloud = output->cloud;
    if (class_number >= 0) return cloud->marks[class_number];
    lace_class_mark mark = {-1, {128, 128, 128}};
    if (output->kind == &las_copy) return mark;
    const bool own = class_number == LACE_OWN_CLASS || (shape->left_out && shape->left_out[point]);
    if (own && shape->labels && shape->labels[point] <= output->kind->largest_id)
        mark.id = shape->labels[point];
    if (mark.id < 0 && !cloud->zero_is_a_class) mark.id = 0;
    return mark;
}

static lace_status write_chunk(void *context, const lace_cloud_chunk *chunk) {
    cloud_output *output = context;
    const lace_labelled_cloud *cloud = output->cloud;
    const int64_t count = chunk->shape.points;
    lace_point_answer *answers;
    char *records;
    lace_pool_reset(&output->scratch);
    LACE_TAKE(&output->scratch, answers, count);
    LACE_TAKE(&output->scratch, records, count * output->record_bytes);
    LACE_TRY(cloud->classify(cloud->context, chunk, answers));
    for (int64_t i = 0; i < count; i++) {
        char *record = records + i * output->record_bytes;
        output->kind->write_point(output, chunk, i,
                                  mark_of(output, &chunk->shape, i, answers[i].class), record);
        if (cloud->with_confidence)
            memcpy(record + output->confidence_at, &answers[i].confidence, sizeof(float));
    }
    if (output->las.file)
        LACE_TRY(lace_las_writer_add(&output->las, records, count));
    else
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
    return output->las.file ? lace_las_writer_end(&output->las) : LACE_OK;
}

lace_status lace_cloud_write(const char *path, const lace_labelled_cloud *cloud) {
    LACE_TRY(lace_cloud_writer_check(path, cloud));
    cloud_output output = {cloud, kind_for(path, cloud->reader), .path = path};
    LACE_TRY(lace_writer_open(path, &output.file));
    const lace_status status = write_all(&output);
    lace_pool_free(&output.scratch);
    lace_las_writer_free(&output.las);
    if (status == LACE_OK) return lace_writer_commit(output.file);
    lace_writer_abandon(output.file);
    return status;
}
