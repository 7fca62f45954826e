#include "formats/clouds/las/laz.h"

#include "base/library.h"
#include "base/scratch.h"
#include "formats/containers/scalar.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OLD_CORE_BYTES = 20, WAVEFORM_BYTES = 29 };
/* Places in an extended record. */
enum { EXTENDED_USER_DATA = 17, EXTENDED_SCAN_ANGLE = 18, EXTENDED_SOURCE = 20 };
enum { OLD_USER_DATA = 17, OLD_SOURCE = 18, DIRECTION_AND_EDGE = 0xC0, CHANNEL = 0x0C };

/* A point as LASzip 3 lays it out in memory. */
typedef struct laszip_point {
    uint8_t core[OLD_CORE_BYTES]; /* as in point format 0 */
    int16_t scan_angle;
    uint8_t channel_and_flags; /* from the low end: 2 bits of type, 2 of channel, 4 of flags */
    uint8_t extended_class, extended_returns;
    uint8_t reserved[7];
    double time;
    uint16_t color[3], infrared;
    uint8_t waveform[WAVEFORM_BYTES];
    int32_t extra_count;
    uint8_t *extra;
} laszip_point;

/* Each function gives 0 for success. */
typedef struct laszip_library {
    int32_t (*create)(void **handle);
    int32_t (*open_reader)(void *handle, const char *path, int32_t *compressed);
    int32_t (*get_point_pointer)(void *handle, laszip_point **point);
    int32_t (*read_point)(void *handle);
    int32_t (*get_error)(void *handle, char **message);
    int32_t (*close_reader)(void *handle);
    int32_t (*set_point_type_and_size)(void *handle, uint8_t format, uint16_t bytes);
    int32_t (*open_writer)(void *handle, const char *path, int32_t compress);
    int32_t (*write_point)(void *handle);
    int32_t (*close_writer)(void *handle);
    int32_t (*destroy)(void *handle);
} laszip_library;

struct lace_laz {
    lace_las_layout layout;
    laszip_library laszip;
    void *handle;
    bool reading, writing;
    laszip_point *point;
    lace_scratch packed; /* a LAZ file with a header of no worth */
    int64_t packed_start;
};

#define SYMBOL(name)                                                                               \
    { "laszip_" #name, offsetof(laszip_library, name) }

static lace_status load_library(laszip_library *laszip) {
    static const char *const names[] = {"liblaszip.so.8", "liblaszip.so", "liblaszip.dylib"};
    static const lace_symbol symbols[] = {SYMBOL(create),
                                          SYMBOL(open_reader),
                                          SYMBOL(get_point_pointer),
                                          SYMBOL(read_point),
                                          SYMBOL(get_error),
                                          SYMBOL(close_reader),
                                          SYMBOL(set_point_type_and_size),
                                          SYMBOL(open_writer),
                                          SYMBOL(write_point),
                                          SYMBOL(close_writer),
                                          SYMBOL(destroy),
                                          {NULL}};
    const char *chosen = getenv("LACENET_LASZIP");
    for (int i = 0; i < LACE_COUNT_OF(names); i++)
        if (lace_library_load(chosen ? chosen : names[i], symbols, laszip) == LACE_OK)
            return LACE_OK;
    return LACE_FAIL(LACE_ERROR_UNSUPPORTED,
                     "LAZ needs LASzip 3: install it (liblaszip8 with apt, or laszip with conda or "
                     "brew), or set LACENET_LASZIP to its library, or use LAS");
}

lace_status lace_laz_check(void) { return load_library(&(laszip_library){0}); }

static lace_status laszip_failure(const lace_laz *laz) {
    const bool writing = laz->packed.folder.size > 0;
    char *message = NULL;
    laz->laszip.get_error(laz->handle, &message);
    return LACE_FAIL(writing ? LACE_ERROR_IO : LACE_ERROR_DATA, "%s (LASzip: %.*s)",
                     writing ? "cannot write; the disk may be full"
                             : "the LAZ file is damaged or cut short",
                     message ? (int)strcspn(message, "\n") : 0, message ? message : "");
}

static lace_status start_reading(lace_laz *laz, const char *path) {
    int32_t compressed;
    laz->reading = laz->laszip.open_reader(laz->handle, path, &compressed) == 0;
    return laz->reading ? LACE_OK : laszip_failure(laz);
}

/* LASzip's C functions write only to a name, and drop extended records. */
static lace_status start_writing(lace_laz *laz, const char *beside) {
    const lace_las_layout *layout = &laz->layout;
    char path[sizeof "/proc/self/fd/-2147483648"];
    LACE_TRY(lace_scratch_open(&laz->packed, beside));
    snprintf(path, sizeof path, "/proc/self/fd/%d", laz->packed.file);
    laz->writing = laz->laszip.set_point_type_and_size(laz->handle,
                                                       (uint8_t)(layout->format - lace_las_formats),
                                                       (uint16_t)layout->record_bytes) == 0 &&
                   laz->laszip.open_writer(laz->handle, path, true) == 0;
    return laz->writing ? LACE_OK : laszip_failure(laz);
}

static lace_status begin(lace_status (*start)(lace_laz *, const char *), const char *path,
                         const lace_las_layout *layout, lace_laz **made) {
    lace_laz *laz;
    LACE_NEW(laz, 1);
    laz->layout = *layout;
    lace_status status = load_library(&laz->laszip);
    if (status == LACE_OK && laz->laszip.create(&laz->handle) != 0)
        status = LACE_FAIL(LACE_ERROR_MEMORY, "LASzip ran out of memory");
    if (status == LACE_OK) status = start(laz, path);
    if (status == LACE_OK && laz->laszip.get_point_pointer(laz->handle, &laz->point) != 0)
        status = laszip_failure(laz);
    if (status != LACE_OK) lace_laz_close(laz);
    *made = status == LACE_OK ? laz : NULL;
    return status;
}

lace_status lace_laz_open(const char *path, const lace_las_layout *layout, lace_laz **laz) {
    return begin(start_reading, path, layout, laz);
}

lace_status lace_laz_create(const char *beside, const lace_las_layout *layout, lace_laz **laz) {
    return begin(start_writing, beside, layout, laz);
}

static void write_extended_core(const laszip_point *point, char *record) {
    record[LACE_LAS_RETURNS] = (char)point->extended_returns;
    record[LACE_LAS_FLAGS] =
        (char)(point->channel_and_flags >> 4 | (point->channel_and_flags & CHANNEL) << 2 |
               (point->core[LACE_LAS_RETURNS] & DIRECTION_AND_EDGE));
    record[LACE_LAS_EXTENDED_CLASS] = (char)point->extended_class;
    record[EXTENDED_USER_DATA] = (char)point->core[OLD_USER_DATA];
    memcpy(record + EXTENDED_SCAN_ANGLE, &point->scan_angle, sizeof point->scan_angle);
    memcpy(record + EXTENDED_SOURCE, point->core + OLD_SOURCE, sizeof(uint16_t));
}

static void write_record(const lace_las_layout *layout, const laszip_point *point, char *record) {
    const lace_las_format *format = layout->format;
    memset(record, 0, (size_t)layout->record_bytes);
    memcpy(record, point->core, sizeof point->core);
    if (layout->extended) write_extended_core(point, record);
    if (format->time) memcpy(record + format->time, &point->time, sizeof point->time);
    if (format->color) memcpy(record + format->color, point->color, sizeof point->color);
    if (format->infrared) memcpy(record + format->infrared, &point->infrared, sizeof(uint16_t));
    if (format->waveform) memcpy(record + format->waveform, point->waveform, WAVEFORM_BYTES);
    const int32_t extra = LACE_MIN(point->extra_count, layout->record_bytes - format->bytes);
    if (extra > 0) memcpy(record + format->bytes, point->extra, (size_t)extra);
}

lace_status lace_laz_read(lace_laz *laz, int64_t count, char *records) {
    for (int64_t i = 0; i < count; i++) {
        if (laz->laszip.read_point(laz->handle) != 0) return laszip_failure(laz);
        write_record(&laz->layout, laz->point, records + i * laz->layout.record_bytes);
    }
    return LACE_OK;
}

/* LASzip wants the older fields to agree with the extended ones, where they can. */
static void read_extended_core(const char *record, laszip_point *point) {
    enum { EXTENDED_TYPE = 1, OLD_FLAGS_SHIFT = 5 };
    const uint8_t flags = (uint8_t)record[LACE_LAS_FLAGS];
    point->extended_returns = (uint8_t)record[LACE_LAS_RETURNS];
    point->extended_class = (uint8_t)record[LACE_LAS_EXTENDED_CLASS];
    point->channel_and_flags = (uint8_t)(flags << 4 | (flags >> 2 & CHANNEL) | EXTENDED_TYPE);
    point->core[LACE_LAS_RETURNS] = flags & DIRECTION_AND_EDGE;
    point->core[LACE_LAS_FLAGS] =
        (uint8_t)(flags << OLD_FLAGS_SHIFT |
                  (point->extended_class <= LACE_LAS_OLD_CLASS_MASK ? point->extended_class : 0));
    memcpy(&point->scan_angle, record + EXTENDED_SCAN_ANGLE, sizeof point->scan_angle);
    memcpy(point->core + OLD_SOURCE, record + EXTENDED_SOURCE, sizeof(uint16_t));
}

static void read_record(const lace_las_layout *layout, const char *record, laszip_point *point) {
    const lace_las_format *format = layout->format;
    memcpy(point->core, record, sizeof point->core);
    if (layout->extended) read_extended_core(record, point);
    if (format->time) memcpy(&point->time, record + format->time, sizeof point->time);
    if (format->color) memcpy(point->color, record + format->color, sizeof point->color);
    if (format->infrared) memcpy(&point->infrared, record + format->infrared, sizeof(uint16_t));
    if (format->waveform) memcpy(point->waveform, record + format->waveform, WAVEFORM_BYTES);
    if (point->extra_count > 0)
        memcpy(point->extra, record + format->bytes, (size_t)point->extra_count);
}

lace_status lace_laz_write(lace_laz *laz, int64_t count, const char *records) {
    for (int64_t i = 0; i < count; i++) {
        read_record(&laz->layout, records + i * laz->layout.record_bytes, laz->point);
        if (laz->laszip.write_point(laz->handle) != 0) return laszip_failure(laz);
    }
    return LACE_OK;
}

lace_status lace_laz_finish(lace_laz *laz, lace_buffer *record) {
    enum { MOST_RECORD_BYTES = 256 };
    char header[LACE_LAS_OLD_HEADER_BYTES], body[MOST_RECORD_BYTES];
    laz->writing = false;
    if (laz->laszip.close_writer(laz->handle) != 0) return laszip_failure(laz);
    LACE_TRY(lace_scratch_read(&laz->packed, 0, header, sizeof header));
    const int64_t start = (int64_t)lace_read_unsigned(header + LACE_LAS_HEADER_SIZE, 2);
    laz->packed_start = (int64_t)lace_read_unsigned(header + LACE_LAS_POINTS_START, 4);
    const int64_t bytes = LACE_MIN(laz->packed_start - start, MOST_RECORD_BYTES);
    LACE_TRY(lace_scratch_read(&laz->packed, start, body, bytes));
    lace_buffer_append(record, body, (size_t)bytes);
    return record->status;
}

/* The points begin with the place in the file of their table of chunks. */
lace_status lace_laz_copy(lace_laz *laz, int64_t start, lace_writer *file, int64_t *bytes) {
    char block[1 << 15];
    *bytes = lseek(laz->packed.file, 0, SEEK_END) - laz->packed_start;
    for (int64_t at = 0, count; at < *bytes; at += count) {
        count = LACE_MIN(*bytes - at, (int64_t)sizeof block);
        LACE_TRY(lace_scratch_read(&laz->packed, laz->packed_start + at, block, count));
        if (at == 0)
            lace_write_unsigned(block, 8,
                                (uint64_t)(lace_read_signed(block, 8) - laz->packed_start + start));
        lace_writer_write(file, block, (size_t)count);
    }
    return LACE_OK;
}

void lace_laz_close(lace_laz *laz) {
    if (!laz) return;
    if (laz->reading) laz->laszip.close_reader(laz->handle);
    if (laz->writing) laz->laszip.close_writer(laz->handle);
    if (laz->handle) laz->laszip.destroy(laz->handle);
    lace_scratch_close(&laz->packed);
    lace_free(laz);
}
