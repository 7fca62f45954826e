/* Reading a file through whichever decompressor its first bytes ask for. */
#include "base/file.h"

#include <errno.h>
#include <lzma.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

enum { CHUNK = 1 << 16, GZIP_WINDOW = 15 + 16 };

/* Far above what real data needs, and low enough to stop a file made to exhaust memory. */
static const uint64_t XZ_MEMORY_LIMIT = 1ULL << 30;
static const int64_t FREE_EXPANSION = 1LL << 28;
static const int64_t EXPANSION_LIMIT = 2000;

typedef enum packing { PLAIN, GZIP, XZ } packing;

struct lace_reader {
    char *path;
    FILE *file;
    packing packing;
    z_stream gzip;
    lzma_stream xz;
    bool input_ended, finished;
    int64_t packed_bytes, unpacked_bytes;
    const unsigned char *next;
    size_t available;
    unsigned char input[CHUNK];
};

static lace_status system_error(const char *path) {
    return LACE_FAIL(LACE_ERROR_IO, "%s: cannot read: %s", path, strerror(errno));
}

static lace_status refill(lace_reader *reader) {
    if (reader->available || reader->input_ended) return LACE_OK;
    reader->next = reader->input;
    reader->available = fread(reader->input, 1, CHUNK, reader->file);
    reader->packed_bytes += (int64_t)reader->available;
    reader->input_ended = reader->available < CHUNK;
    return ferror(reader->file) ? system_error(reader->path) : LACE_OK;
}

static bool starts_with(const lace_reader *reader, const char *magic, size_t length) {
    return reader->available >= length && memcmp(reader->next, magic, length) == 0;
}

/* The flags are checked too, since three bytes alone would begin some scan in a large data set. */
static bool starts_as_gzip(const lace_reader *reader) {
    enum { FLAGS_AT = 3, RESERVED_FLAGS = 0xE0 };
    return starts_with(reader, "\x1f\x8b\x08", FLAGS_AT) &&
           (reader->available == FLAGS_AT || !(reader->next[FLAGS_AT] & RESERVED_FLAGS));
}

static lace_status start(lace_reader *reader, const char *path) {
    reader->path = lace_copy_text(path, strlen(path));
    if (!reader->path) return LACE_ERROR_MEMORY;
    reader->file = fopen(path, "rbe");
    if (!reader->file) return system_error(path);
    LACE_TRY(refill(reader));
    bool started = true;
    if (starts_as_gzip(reader)) {
        reader->packing = GZIP;
        started = inflateInit2(&reader->gzip, GZIP_WINDOW) == Z_OK;
    } else if (starts_with(reader, "\xfd\x37zXZ", 6)) {
        reader->packing = XZ;
        started = lzma_stream_decoder(&reader->xz, XZ_MEMORY_LIMIT, LZMA_CONCATENATED) == LZMA_OK;
    }
    return started ? LACE_OK : LACE_FAIL(LACE_ERROR_MEMORY, "%s: no memory to unpack it", path);
}

lace_status lace_reader_open(const char *path, lace_reader **reader) {
    LACE_NEW(*reader, 1);
    const lace_status status = start(*reader, path);
    if (status != LACE_OK) {
        lace_reader_close(*reader);
        *reader = NULL;
    }
    return status;
}

static lace_status damaged(const lace_reader *reader, bool cut_short) {
    return LACE_FAIL(LACE_ERROR_DATA, "%s: the %s data is %s after %lld unpacked bytes",
                     reader->path, reader->packing == GZIP ? "gzip" : "xz",
                     cut_short ? "cut short" : "damaged", (long long)reader->unpacked_bytes);
}

static lace_status step_plain(lace_reader *reader, unsigned char *bytes, size_t room,
                              size_t *made) {
    *made = LACE_MIN(room, reader->available);
    memcpy(bytes, reader->next, *made);
    reader->next += *made;
    reader->available -= *made;
    reader->finished = reader->input_ended && !reader->available;
    return LACE_OK;
}

static lace_status step_gzip(lace_reader *reader, unsigned char *bytes, size_t room, size_t *made) {
    z_stream *stream = &reader->gzip;
    stream->next_in = (unsigned char *)reader->next;
    stream->avail_in = (unsigned)reader->available;
    stream->next_out = bytes;
    stream->avail_out = (unsigned)LACE_MIN(room, 1U << 30);
    const int result = inflate(stream, Z_NO_FLUSH);
    *made = (size_t)(stream->next_out - bytes);
    reader->next = stream->next_in;
    reader->available = stream->avail_in;
    if (result == Z_OK) return LACE_OK;
    if (result != Z_STREAM_END) return damaged(reader, result == Z_BUF_ERROR);
    /* Another member may follow; gzip itself ignores anything else. */
    LACE_TRY(refill(reader));
    reader->finished = !starts_with(reader, "\x1f", 1);
    inflateReset(stream);
    return LACE_OK;
}

static lace_status step_xz(lace_reader *reader, unsigned char *bytes, size_t room, size_t *made) {
    lzma_stream *stream = &reader->xz;
    stream->next_in = reader->next;
    stream->avail_in = reader->available;
    stream->next_out = bytes;
    stream->avail_out = room;
    const lzma_ret result = lzma_code(stream, reader->input_ended ? LZMA_FINISH : LZMA_RUN);
    *made = room - stream->avail_out;
    reader->next = stream->next_in;
    reader->available = stream->avail_in;
    reader->finished = result == LZMA_STREAM_END;
    if (result == LZMA_MEM_ERROR || result == LZMA_MEMLIMIT_ERROR)
        return LACE_FAIL(LACE_ERROR_MEMORY, "%s: unpacking it needs too much memory", reader->path);
    return result == LZMA_OK || reader->finished ? LACE_OK
                                                 : damaged(reader, result == LZMA_BUF_ERROR);
}

lace_status lace_reader_read(lace_reader *reader, void *bytes, size_t count, size_t *got) {
    static lace_status (*const steps[])(lace_reader *, unsigned char *, size_t,
                                        size_t *) = {step_plain, step_gzip, step_xz};
    for (*got = 0; *got < count && !reader->finished;) {
        size_t made = 0;
        LACE_TRY(refill(reader));
        LACE_TRY(
            steps[reader->packing](reader, (unsigned char *)bytes + *got, count - *got, &made));
        *got += made;
        reader->unpacked_bytes += (int64_t)made;
        if (reader->unpacked_bytes > FREE_EXPANSION + EXPANSION_LIMIT * reader->packed_bytes)
            return LACE_FAIL(LACE_ERROR_DATA,
                             "%s: unpacks to over %lld times its size; if that is right, unpack "
                             "it first",
                             reader->path, (long long)EXPANSION_LIMIT);
    }
    return LACE_OK;
}

void lace_reader_close(lace_reader *reader) {
    if (!reader) return;
    if (reader->packing == GZIP) inflateEnd(&reader->gzip);
    if (reader->packing == XZ) lzma_end(&reader->xz);
    if (reader->file) (void)fclose(reader->file);
    lace_free(reader->path);
    lace_free(reader);
}

static lace_status read_up_to(lace_reader *reader, int64_t limit, lace_buffer *contents) {
    /* One byte more than a plain file holds finds its end without growing again. */
    struct stat info;
    int64_t step = fstat(fileno(reader->file), &info) == 0 ? info.st_size + 1 : CHUNK;
    do {
        const int64_t wanted = LACE_MIN(step, limit - contents->size);
        size_t got = 0;
        LACE_TRY_IN(
            lace_reserve(&contents->data, &contents->capacity, contents->size + wanted + 1, 1),
            "%s", reader->path);
        LACE_TRY(lace_reader_read(reader, contents->data + contents->size, (size_t)wanted, &got));
        contents->size += (int64_t)got;
        contents->data[contents->size] = '\0';
        step = LACE_MAX(contents->size / 2, CHUNK);
    } while (!reader->finished && contents->size < limit);
    return LACE_OK;
}

lace_status lace_file_read_start(const char *path, int64_t limit, lace_buffer *contents) {
    lace_reader *reader = NULL;
    LACE_TRY(lace_reader_open(path, &reader));
    const lace_status status = read_up_to(reader, limit, contents);
    lace_reader_close(reader);
    if (status != LACE_OK) lace_buffer_free(contents);
    return status;
}

lace_status lace_file_read(const char *path, lace_buffer *contents) {
    return lace_file_read_start(path, INT64_MAX, contents);
}

lace_status lace_file_check_rereadable(const char *path) {
    struct stat info;
    if (stat(path, &info) != 0 || !S_ISFIFO(info.st_mode)) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_IO, "%s: a pipe, which cannot be read twice; save it to a file",
                     path);
}

lace_status lace_file_peek(const char *path, lace_buffer *start) {
    LACE_TRY(lace_file_check_rereadable(path));
    return lace_file_read_start(path, LACE_RECOGNITION_BYTES, start);
}
