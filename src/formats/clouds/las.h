/* ASPRS LAS 1.0 to 1.4: a header, variable-length records, point records, and perhaps more. */
#ifndef LACE_FORMATS_CLOUDS_LAS_H
#define LACE_FORMATS_CLOUDS_LAS_H

#include "base/pool.h"
#include "base/text.h"
#include "data/raw.h"

/* Places in the header. */
enum {
    LACE_LAS_ENCODING = 6,
    LACE_LAS_VERSION = 24,
    LACE_LAS_SOFTWARE = 58,
    LACE_LAS_HEADER_SIZE = 94,
    LACE_LAS_POINTS_START = 96,
    LACE_LAS_VLR_COUNT = 100,
    LACE_LAS_FORMAT = 104,
    LACE_LAS_RECORD_SIZE = 105,
    LACE_LAS_OLD_COUNT = 107,
    LACE_LAS_SCALE = 131,
    LACE_LAS_OFFSET = 155,
    LACE_LAS_BOX = 179, /* largest x, least x, largest y ... */
    LACE_LAS_OLD_HEADER_BYTES = 227,
    LACE_LAS_EVLR_START = 235,
    LACE_LAS_EVLR_COUNT = 243,
    LACE_LAS_COUNT = 247,
    LACE_LAS_COUNT_BY_RETURN = 255,
    LACE_LAS_HEADER_BYTES = 375
};

/* Places in a point record. Formats from 6 on are "extended". */
enum {
    LACE_LAS_INTENSITY = 12,
    LACE_LAS_RETURNS = 14,
    LACE_LAS_FLAGS = 15, /* with the class in its low 5 bits, unless extended */
    LACE_LAS_EXTENDED_CLASS = 16,
    LACE_LAS_OLD_CLASS_MASK = 0x1F,
    LACE_LAS_FIRST_EXTENDED_FORMAT = 6
};

/* A point format: its least size, and the places of its optional parts, or 0. */
typedef struct lace_las_format {
    int32_t bytes, time, color, infrared, waveform;
} lace_las_format;

extern const lace_las_format lace_las_formats[];

typedef struct lace_las_layout {
    const lace_las_format *format;
    bool extended, compressed;
    int32_t header_bytes, record_bytes;
    int64_t points_start, points;
    double scale[3], offset[3];
} lace_las_layout;

/* `start` is the file's first LACE_LAS_HEADER_BYTES, or all of a shorter one. */
lace_status lace_las_read_layout(lace_span start, lace_las_layout *layout);
lace_status lace_las_decode(const lace_las_layout *layout, const char *records, int64_t count,
                            lace_pool *pool, lace_raw *raw);
/* The failure of a file that holds only `held` of its points. */
lace_status lace_las_cut_short(const lace_las_layout *layout, int64_t held);

#endif
