#include "formats/clouds/las/laz.h"

#include "base/library.h"
#include "formats/containers/scalar.h"

#include <stdlib.h>
#include <string.h>

enum { OLD_CORE_BYTES = 20, WAVEFORM_BYTES = 29 };
/* Places in an extended record. */
enum { EXTENDED_USER_DATA = 17, EXTENDED_SCAN_ANGLE = 18, EXTENDED_SOURCE = 20 };

/* A point as LASzip 3 lays it out in memory. */
typedef struct laszip_point {
    uint8_t core[OLD_CORE_BYTES]; /* as in point format 0 */
    int16_t scan_angle;
    uint8_t channel_and_flags; /* from the low end: 2 bits unused here, 2 of channel, 4 of flags */
    uint8_t extended_class, extended_returns;
    uint8_t reserved[7];
    double time;
    uint16_t color[3], infrared;
    uint8_t waveform[WAVEFORM_BYTES];
    int32_t extra_count;
    const uint8_t *extra;
} laszip_point;

/* Each function gives 0 for success. */
typedef struct laszip_library {
    int32_t (*create)(void **handle);
    int32_t (*open_reader)(void *handle, const char *path, int32_t *compressed);
    int32_t (*get_point_pointer)(void *handle, laszip_point **point);
    int32_t (*read_point)(void *handle);
    int32_t (*get_error)(void *handle, char **message);
    int32_t (*close_reader)(void *handle);
    int32_t (*destroy)(void *handle);
} laszip_library;

struct lace_laz {
    lace_las_layout layout;
    laszip_library laszip;
    void *handle;
    bool reading;
    laszip_point *point;
};

#define SYMBOL(name)                                                                               \
    { "laszip_" #name, offsetof(laszip_library, name) }

static lace_status load_library(lace_laz *laz) {
    static const char *const names[] = {"liblaszip.so.8", "liblaszip.so", "liblaszip.dylib"};
    static const lace_symbol symbols[] = {
        SYMBOL(create),    SYMBOL(open_reader),  SYMBOL(get_point_pointer), SYMBOL(read_point),
        SYMBOL(get_error), SYMBOL(close_reader), SYMBOL(destroy),           {NULL}};
    const char *chosen = getenv("LACENET_LASZIP");
    for (int i = 0; i < LACE_COUNT_OF(names); i++)
        if (lace_library_load(chosen ? chosen : names[i], symbols, &laz->laszip) == LACE_OK)
            return LACE_OK;
    return LACE_FAIL(
        LACE_ERROR_UNSUPPORTED,
        "reading LAZ needs LASzip 3: install it (liblaszip8 with apt, or laszip with conda or "
        "brew), or set LACENET_LASZIP to its library, or convert the file to LAS");
}

static lace_status laszip_failure(const lace_laz *laz) {
    char *message = NULL;
    laz->laszip.get_error(laz->handle, &message);
    return LACE_FAIL(LACE_ERROR_DATA, "the LAZ file is damaged or cut short (LASzip: %.*s)",
                     message ? (int)strcspn(message, "\n") : 0, message ? message : "");
}

static lace_status start_reading(lace_laz *laz, const char *path) {
    LACE_TRY(load_library(laz));
    if (laz->laszip.create(&laz->handle) != 0)
        return LACE_FAIL(LACE_ERROR_MEMORY, "LASzip ran out of memory");
    int32_t compressed;
    laz->reading = laz->laszip.open_reader(laz->handle, path, &compressed) == 0;
    if (!laz->reading || laz->laszip.get_point_pointer(laz->handle, &laz->point) != 0)
        return laszip_failure(laz);
    return LACE_OK;
}

lace_status lace_laz_open(const char *path, const lace_las_layout *layout, lace_laz **laz) {
    LACE_NEW(*laz, 1);
    (*laz)->layout = *layout;
    const lace_status status = start_reading(*laz, path);
    if (status != LACE_OK) {
        lace_laz_close(*laz);
        *laz = NULL;
    }
    return status;
}

static void write_extended_core(const laszip_point *point, char *record) {
    enum { OLD_USER_DATA = 17, OLD_SOURCE = 18, DIRECTION_AND_EDGE = 0xC0, CHANNEL = 0x0C };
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

void lace_laz_close(lace_laz *laz) {
    if (!laz) return;
    if (laz->reading) laz->laszip.close_reader(laz->handle);
    if (laz->handle) laz->laszip.destroy(laz->handle);
    lace_free(laz);
}
