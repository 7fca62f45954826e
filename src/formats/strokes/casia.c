/* CASIA's .pot. A record, little-endian, is its size (2 bytes), a GB code (4), the number of
 * strokes (2), then int16 pairs of x and y: (-1, 0) ends a stroke and (-1, -1) the record. */
#include "formats/containers/scalar.h"
#include "formats/strokes/pen.h"
#include "formats/strokes/records.h"

#include <iconv.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    CODE_AT = 2,
    CODE_BYTES = 4,
    STROKES_AT = 6,
    HEADER_BYTES = 8,
    PAIR_BYTES = 4,
    NAME_BYTES = 16
};

static const char stroke_end[PAIR_BYTES] = {'\xFF', '\xFF', 0, 0};
static const char record_end[PAIR_BYTES] = {'\xFF', '\xFF', '\xFF', '\xFF'};

static uint16_t read_u16(const char *at) { return (uint16_t)lace_read_unsigned(at, 2); }

/* Finds the end of the first record by its end mark, and says how many strokes came before. */
static const char *find_end(lace_span rest, int64_t *strokes) {
    *strokes = 0;
    for (int64_t at = HEADER_BYTES; at + PAIR_BYTES <= rest.end - rest.begin; at += PAIR_BYTES) {
        if (memcmp(rest.begin + at, record_end, PAIR_BYTES) == 0)
            return rest.begin + at + PAIR_BYTES;
        *strokes += memcmp(rest.begin + at, stroke_end, PAIR_BYTES) == 0;
    }
    return NULL;
}

/* A code that stands for no printable character is named by its number. */
static lace_span name_of(iconv_t to_utf8, const char *stored, char *name) {
    char code[CODE_BYTES], *in = code, *out = name;
    size_t in_left = 0, out_left = NAME_BYTES;
    unsigned number = 0;
    for (int i = CODE_BYTES - 1; i >= 0; i--) {
        if (stored[i]) code[in_left++] = stored[i];
        number = number << 8 | (uint8_t)stored[i];
    }
    if (number < ' ' || iconv(to_utf8, &in, &in_left, &out, &out_left) == (size_t)-1)
        out = name + snprintf(name, NAME_BYTES, "0x%04X", number);
    return (lace_span){name, out};
}

static lace_status index_with(iconv_t to_utf8, lace_span rest, lace_records *records) {
    for (int64_t number = 1; rest.begin < rest.end; number++) {
        int64_t strokes = 0;
        const char *end = find_end(rest, &strokes);
        if (!end)
            return LACE_FAIL(LACE_ERROR_DATA, "record %lld is cut short: it has no end mark",
                             (long long)number);
        if (strokes != read_u16(rest.begin + STROKES_AT))
            return LACE_FAIL(LACE_ERROR_DATA, "record %lld promises %d strokes, but holds %lld",
                             (long long)number, read_u16(rest.begin + STROKES_AT),
                             (long long)strokes);
        char name[NAME_BYTES];
        LACE_TRY(lace_records_add(records, (lace_span){rest.begin, end}, number,
                                  name_of(to_utf8, rest.begin + CODE_AT, name)));
        rest.begin = end;
    }
    return LACE_OK;
}

static lace_status index_records(lace_span contents, lace_records *records) {
    iconv_t to_utf8 = iconv_open("UTF-8", "GB18030");
    if ((intptr_t)to_utf8 == -1)
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED,
                         "this system's iconv lacks GB18030, which the class names need");
    const lace_status status = index_with(to_utf8, contents, records);
    iconv_close(to_utf8);
    return status;
}

static lace_status decode(lace_span record, lace_pool *scratch, lace_strokes *strokes) {
    lace_pen pen;
    LACE_TRY(lace_pen_begin(&pen, (record.end - record.begin) / PAIR_BYTES, scratch));
    for (const char *at = record.begin + HEADER_BYTES; at < record.end - PAIR_BYTES;
         at += PAIR_BYTES) {
        if (memcmp(at, stroke_end, PAIR_BYTES) == 0)
            lace_pen_lift(&pen);
        else
            lace_pen_add(&pen, (int16_t)read_u16(at), (int16_t)read_u16(at + 2), NAN);
    }
    return lace_pen_finish(&pen, strokes);
}

static bool recognise(lace_span start) {
    int64_t strokes = 0;
    const char *end = find_end(start, &strokes);
    return end && strokes > 0 && strokes == read_u16(start.begin + STROKES_AT) &&
           end - start.begin == read_u16(start.begin);
}

static lace_status open_file(const char *path, const lace_open_options *options,
                             lace_source *source) {
    static const lace_record_syntax syntax = {"record", index_records, decode};
    return lace_records_open(path, &syntax, options, source);
}

static const char *const suffixes[] = {".pot", NULL};

const lace_format lace_format_casia = {.name = "casia",
                                       .alias = "pot",
                                       .kind = LACE_RAW_STROKES,
                                       .suffixes = suffixes,
                                       .recognise = recognise,
                                       .open = open_file};
