#include "formats/clouds/cloud_reader.h"

#include "base/path.h"
#include "formats/clouds/laz.h"
#include "formats/clouds/scan.h"
#include "formats/clouds/shape_formats.h"
#include "formats/registry.h"
#include "formats/sample_file.h"

enum { CHUNK_BYTES = 1 << 20, CHUNK_POINTS = 1 << 16 };

struct lace_cloud_reader {
    const char *path;
    lace_open_options options;
    const lace_format *format;
    lace_pool pool; /* for a chunk, or for `whole` */
    lace_raw whole;
    lace_reader *file;
    char *bytes; /* [CHUNK_BYTES] */

    lace_las_layout las;
    lace_buffer las_header;
    lace_laz *laz;
    int64_t laz_trailer_start;
};

static lace_status read_las_header(lace_cloud_reader *reader) {
    lace_buffer *header = &reader->las_header;
    LACE_TRY(lace_file_read_start(reader->path, LACE_LAS_HEADER_BYTES, header));
    LACE_TRY_IN(lace_las_read_layout(lace_buffer_span(header), &reader->las), "%s", reader->path);
    lace_buffer_free(header);
    LACE_TRY(lace_file_read_start(reader->path, reader->las.points_start, header));
    if (header->size < reader->las.points_start)
        LACE_TRY_IN(lace_las_cut_short(&reader->las, 0), "%s", reader->path);
    if (reader->las.compressed)
        reader->laz_trailer_start = lace_laz_unpack_header(&reader->las, header);
    return LACE_OK;
}

static lace_status find_cloud_format(lace_cloud_reader *reader) {
    if (lace_path_is_folder(reader->path))
        return LACE_FAIL(LACE_ERROR_ARGUMENT, "%s is a folder: label one cloud at a time",
                         reader->path);
    LACE_TRY(lace_format_choose(reader->path, &reader->options, &reader->format));
    if (lace_raw_kinds_agree(reader->format->kind, LACE_RAW_CLOUD)) return LACE_OK;
    if (!reader->options.run.format && reader->format->kind == LACE_RAW_EVENT) {
        reader->format = &lace_format_xyz; /* bare columns of text could be either */
        return LACE_OK;
    }
    return LACE_FAIL(LACE_ERROR_DATA, "%s holds %s, not a point cloud", reader->path,
                     lace_raw_kind_name(reader->format->kind));
}

static lace_status prepare(lace_cloud_reader *reader) {
    LACE_TRY(lace_file_check_rereadable(reader->path));
    LACE_TRY(find_cloud_format(reader));
    LACE_NEW(reader->bytes, CHUNK_BYTES);
    if (reader->format == &lace_format_las) return read_las_header(reader);
    if (lace_scan_layout_of(reader->format)) return LACE_OK;
    return lace_sample_file_read(reader->path, reader->format, &reader->options, &reader->pool,
                                 &reader->whole);
}

lace_status lace_cloud_reader_open(const char *path, const char *format,
                                   lace_cloud_reader **reader) {
    return lace_cloud_reader_open_with(path, &(lace_open_options){.run.format = format}, reader);
}

lace_status lace_cloud_reader_open_with(const char *path, const lace_open_options *options,
                                        lace_cloud_reader **reader) {
    LACE_NEW(*reader, 1);
    (*reader)->options = *options;
    (*reader)->path = path;
    const lace_status status = prepare(*reader);
    if (status != LACE_OK) {
        lace_cloud_reader_close(*reader);
        *reader = NULL;
    }
    return status;
}

static void close_files(lace_cloud_reader *reader) {
    if (reader->file) lace_reader_close(reader->file);
    lace_laz_close(reader->laz);
    reader->file = NULL;
    reader->laz = NULL;
}

void lace_cloud_reader_close(lace_cloud_reader *reader) {
    if (!reader) return;
    close_files(reader);
    lace_pool_free(&reader->pool);
    lace_buffer_free(&reader->las_header);
    lace_free(reader->bytes);
    lace_free(reader);
}

/* Copies up to `count` bytes to `writer` or, if it is NULL, steps over them. */
static lace_status copy_bytes(lace_cloud_reader *reader, int64_t count, lace_writer *writer) {
    for (size_t got = 1; count > 0 && got > 0; count -= (int64_t)got) {
        LACE_TRY(lace_reader_read(reader->file, reader->bytes, (size_t)LACE_MIN(count, CHUNK_BYTES),
                                  &got));
        if (writer) lace_writer_write(writer, reader->bytes, got);
    }
    return LACE_OK;
}

static lace_status read_las_records(lace_cloud_reader *reader, int64_t done, int64_t count) {
    const int64_t size = reader->las.record_bytes;
    size_t got = (size_t)(count * size);
    if (reader->laz)
        LACE_TRY_IN(lace_laz_read(reader->laz, count, reader->bytes), "%s", reader->path);
    else
        LACE_TRY(lace_reader_read(reader->file, reader->bytes, got, &got));
    if ((int64_t)got < count * size)
        LACE_TRY_IN(lace_las_cut_short(&reader->las, done + (int64_t)got / size), "%s",
                    reader->path);
    return LACE_OK;
}

static lace_status pass_las(lace_cloud_reader *reader, lace_chunk_task *task, void *context) {
    const lace_las_layout *las = &reader->las;
    if (las->compressed)
        LACE_TRY_IN(lace_laz_open(reader->path, las, &reader->laz), "%s", reader->path);
    else
        LACE_TRY(copy_bytes(reader, las->points_start, NULL));
    for (int64_t done = 0, count; done < las->points; done += count) {
        count = LACE_MIN(las->points - done, CHUNK_BYTES / las->record_bytes);
        lace_raw raw;
        lace_pool_reset(&reader->pool);
        LACE_TRY(read_las_records(reader, done, count));
        LACE_TRY(lace_las_decode(las, reader->bytes, count, &reader->pool, &raw));
        LACE_TRY(task(context, &(lace_cloud_chunk){raw.shape, reader->bytes}));
    }
    return LACE_OK;
}

static lace_status pass_scan(lace_cloud_reader *reader, lace_chunk_task *task, void *context) {
    const lace_scan_layout *layout = lace_scan_layout_of(reader->format);
    const size_t wanted = CHUNK_BYTES - CHUNK_BYTES % layout->point_bytes;
    for (int64_t offset = 0;; offset += (int64_t)wanted) {
        size_t got;
        LACE_TRY(lace_reader_read(reader->file, reader->bytes, wanted, &got));
        if (got == 0) return LACE_OK;
        lace_raw raw;
        lace_pool_reset(&reader->pool);
        LACE_TRY_IN(lace_scan_decode(layout, (lace_span){reader->bytes, reader->bytes + got},
                                     offset, &reader->pool, &raw),
                    "%s", reader->path);
        LACE_TRY(task(context, &(lace_cloud_chunk){raw.shape}));
    }
}

static const float *from_row(const float *values, int64_t row, int width) {
    return values ? values + row * width : NULL;
}

static lace_status pass_whole(const lace_shape *whole, lace_chunk_task *task, void *context) {
    for (int64_t row = 0; row < whole->points; row += CHUNK_POINTS) {
        const lace_shape part = {.points = LACE_MIN(whole->points - row, CHUNK_POINTS),
                                 .xyz = whole->xyz + 3 * row,
                                 .intensity = from_row(whole->intensity, row, 1),
                                 .colors = from_row(whole->colors, row, 3),
                                 .normals = from_row(whole->normals, row, 3),
                                 .returns = from_row(whole->returns, row, 2)};
        LACE_TRY(task(context, &(lace_cloud_chunk){part}));
    }
    return LACE_OK;
}

lace_status lace_cloud_reader_pass(lace_cloud_reader *reader, lace_chunk_task *task,
                                   void *context) {
    const bool las = reader->format == &lace_format_las;
    if (!las && !lace_scan_layout_of(reader->format))
        return pass_whole(&reader->whole.shape, task, context);
    close_files(reader);
    LACE_TRY(lace_reader_open(reader->path, &reader->file));
    return las ? pass_las(reader, task, context) : pass_scan(reader, task, context);
}

const lace_las_layout *lace_cloud_reader_las(const lace_cloud_reader *reader) {
    return reader->format == &lace_format_las ? &reader->las : NULL;
}

lace_span lace_cloud_reader_las_header(const lace_cloud_reader *reader) {
    return lace_buffer_span(&reader->las_header);
}

lace_status lace_cloud_reader_copy_las_trailer(lace_cloud_reader *reader, lace_writer *writer) {
    if (reader->las.compressed && reader->laz_trailer_start == 0) return LACE_OK;
    LACE_TRY(copy_bytes(reader, reader->laz_trailer_start, NULL));
    return copy_bytes(reader, INT64_MAX, writer);
}
