/* ASPRS LAS 1.0 to 1.4: a header, variable-length records, point records, and perhaps more. */
#ifndef LACE_FORMATS_CLOUDS_LAS_LAS_H
#define LACE_FORMATS_CLOUDS_LAS_LAS_H

#include "base/text.h"

/* Places in the header. */
enum {
    LACE_LAS_ENCODING = 6,
    LACE_LAS_VERSION = 24,
    LACE_LAS_SYSTEM = 26,
    LACE_LAS_SOFTWARE = 58,
    LACE_LAS_DAY = 90,
    LACE_LAS_YEAR = 92,
    LACE_LAS_HEADER_SIZE = 94,
    LACE_LAS_POINTS_START = 96,
    LACE_LAS_VLR_COUNT = 100,
    LACE_LAS_FORMAT = 104,
    LACE_LAS_RECORD_SIZE = 105,
    LACE_LAS_OLD_COUNT = 107,
    LACE_LAS_OLD_COUNT_BY_RETURN = 111,
    LACE_LAS_SCALE = 131,
    LACE_LAS_OFFSET = 155,
    LACE_LAS_BOX = 179, /* largest x, least x, largest y ... */
    LACE_LAS_OLD_HEADER_BYTES = 227,
    LACE_LAS_WAVEFORM_START = 227, /* from LAS 1.3 on */
    LACE_LAS_EVLR_START = 235,
    LACE_LAS_EVLR_COUNT = 243,
    LACE_LAS_COUNT = 247,
    LACE_LAS_COUNT_BY_RETURN = 255,
    LACE_LAS_HEADER_BYTES = 375
};

/* Flags of the header's encoding. */
enum { LACE_LAS_INNER_WAVEFORMS = 1 << 1, LACE_LAS_WKT = 1 << 4 };

/* Places in the head of a variable-length record, and the heads' sizes before and after the points.
 */
enum {
    LACE_VLR_OWNER = 2,
    LACE_VLR_OWNER_BYTES = 16,
    LACE_VLR_ID = 18,
    LACE_VLR_LENGTH = 20,
    LACE_VLR_HEAD_BYTES = 54,
    LACE_EVLR_HEAD_BYTES = 60
};

/* The records of the owner "LASF_Projection". */
enum { LACE_VLR_WKT = 2112, LACE_VLR_GEO_KEYS = 34735, LACE_VLR_GEO_DOUBLES = 34736 };

/* Places in a point record. Formats from 6 on are "extended". */
enum {
    LACE_LAS_INTENSITY = 12,
    LACE_LAS_RETURNS = 14,
    LACE_LAS_FLAGS = 15, /* with the class in its low 5 bits, unless extended */
    LACE_LAS_EXTENDED_CLASS = 16,
    LACE_LAS_OLD_CLASS_MASK = 0x1F,
    LACE_LAS_OLD_WITHHELD = 1 << 7,
    LACE_LAS_WITHHELD = 1 << 2,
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
    int32_t minor_version, header_bytes, record_bytes;
    int64_t points_start, points;
    int64_t rival_count; /* the header's other count of points, if it differs; else 0 */
    double scale[3], offset[3];
} lace_las_layout;

bool lace_las_recognise(lace_span start);
/* `start` is the file's first LACE_LAS_HEADER_BYTES, or all of a shorter one. */
lace_status lace_las_read_layout(lace_span start, lace_las_layout *layout);

static inline int lace_las_class(const lace_las_layout *layout, const char *record) {
    return layout->extended ? (uint8_t)record[LACE_LAS_EXTENDED_CLASS]
                            : record[LACE_LAS_FLAGS] & LACE_LAS_OLD_CLASS_MASK;
}

/* With `part` 0 the return's number, and with 1 how many its pulse had. */
static inline int lace_las_return(const lace_las_layout *layout, const char *record, int part) {
    const int bits = layout->extended ? 4 : 3;
    return (uint8_t)record[LACE_LAS_RETURNS] >> part * bits & ((1 << bits) - 1);
}

#endif
