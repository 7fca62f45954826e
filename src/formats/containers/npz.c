/* An NPZ file is a zip archive of NPY files. Sizes are taken from the archive's central
 * directory, since a member's own header may leave them out. Debian 12's minizip will not do: it
 * misreads the zip64 entries that NumPy writes from 2 GiB on. */
#include "formats/containers/npz.h"

#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

/* The records of a zip archive: their signatures, fixed sizes and the places of their fields. */
enum { LOCAL = 0x04034B50, LOCAL_BYTES = 30, LOCAL_NAME_LENGTH = 26, LOCAL_EXTRA_LENGTH = 28 };
enum {
    ENTRY = 0x02014B50,
    ENTRY_BYTES = 46,
    ENTRY_FLAGS = 8,
    ENTRY_METHOD = 10,
    ENTRY_CHECKSUM = 16,
    ENTRY_PACKED_SIZE = 20,
    ENTRY_SIZE = 24,
    ENTRY_NAME_LENGTH = 28,
    ENTRY_EXTRA_LENGTH = 30,
    ENTRY_COMMENT_LENGTH = 32,
    ENTRY_LOCAL = 42
};
enum { END = 0x06054B50, END_BYTES = 22, END_COUNT = 10, END_DIRECTORY = 16 };
enum { LOCATOR = 0x07064B50, LOCATOR_BYTES = 20, LOCATOR_END = 8 };
enum { END64 = 0x06064B50, END64_BYTES = 56, END64_COUNT = 32, END64_DIRECTORY = 48 };
enum { EXTRA_HEAD_BYTES = 4, EXTRA_ZIP64 = 1, FLAG_ENCRYPTED = 1, METHOD_STORED = 0 };
enum { DEFLATE_BEST_RATIO = 1032, INFLATE_STEP = 1 << 30 };

static const char member_suffix[] = ".npy";

static lace_status damaged(void) {
    return LACE_FAIL(LACE_ERROR_DATA, "the NPZ archive is damaged or cut short");
}

static bool holds(lace_span contents, uint64_t offset, uint64_t bytes) {
    const uint64_t size = (uint64_t)(contents.end - contents.begin);
    return offset <= size && bytes <= size - offset;
}

/* The record at `offset`, or NULL if there is none of this kind. */
static const char *record_at(lace_span contents, uint64_t offset, uint32_t signature, int bytes) {
    if (!holds(contents, offset, (uint64_t)bytes)) return NULL;
    const char *record = contents.begin + offset;
    return lace_read_unsigned(record, 4) == signature ? record : NULL;
}

bool lace_npz_recognise(lace_span start) {
    const char *local = record_at(start, 0, LOCAL, LOCAL_BYTES);
    if (!local) return false;
    const uint64_t length = lace_read_unsigned(local + LOCAL_NAME_LENGTH, 2);
    if (!holds(start, LOCAL_BYTES, length)) return false;
    lace_span name = {local + LOCAL_BYTES, local + LOCAL_BYTES + length};
    return lace_span_take_suffix(&name, member_suffix);
}

static lace_status find_directory(lace_span contents, uint64_t *offset, uint64_t *count) {
    int64_t at = contents.end - contents.begin - END_BYTES;
    const int64_t earliest = LACE_MAX(at - UINT16_MAX, 0); /* a comment may follow */
    while (at >= earliest && !record_at(contents, (uint64_t)at, END, END_BYTES)) at--;
    if (at < earliest) return damaged();
    *count = lace_read_unsigned(contents.begin + at + END_COUNT, 2);
    *offset = lace_read_unsigned(contents.begin + at + END_DIRECTORY, 4);

    const char *locator =
        record_at(contents, (uint64_t)(at - LOCATOR_BYTES), LOCATOR, LOCATOR_BYTES);
    if (!locator) return LACE_OK;
    const char *end =
        record_at(contents, lace_read_unsigned(locator + LOCATOR_END, 8), END64, END64_BYTES);
    if (!end) return damaged();
    *count = lace_read_unsigned(end + END64_COUNT, 8);
    *offset = lace_read_unsigned(end + END64_DIRECTORY, 8);
    return LACE_OK;
}

/* Numbers too large for an entry are all ones there, and follow in order in a zip64 block. */
static void widen(lace_span extra, uint64_t *const numbers[3]) {
    while (holds(extra, 0, EXTRA_HEAD_BYTES)) {
        const uint64_t id = lace_read_unsigned(extra.begin, 2);
        const uint64_t length = lace_read_unsigned(extra.begin + 2, 2);
        if (!holds(extra, EXTRA_HEAD_BYTES, length)) return;
        const char *at = extra.begin + EXTRA_HEAD_BYTES;
        extra.begin = at + length;
        for (int i = 0; i < 3 && id == EXTRA_ZIP64; i++) {
            if (*numbers[i] != UINT32_MAX || extra.begin - at < 8) continue;
            *numbers[i] = lace_read_unsigned(at, 8);
            at += 8;
        }
    }
}

static lace_status locate_member(lace_span contents, const char *entry, lace_span extra,
                                 lace_npz_member *member) {
    const uint64_t method = lace_read_unsigned(entry + ENTRY_METHOD, 2);
    if ((method != METHOD_STORED && method != Z_DEFLATED) ||
        (lace_read_unsigned(entry + ENTRY_FLAGS, 2) & FLAG_ENCRYPTED))
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED,
                         "it is encrypted, or packed otherwise than by deflate");
    uint64_t size = lace_read_unsigned(entry + ENTRY_SIZE, 4);
    uint64_t packed_size = lace_read_unsigned(entry + ENTRY_PACKED_SIZE, 4);
    uint64_t offset = lace_read_unsigned(entry + ENTRY_LOCAL, 4);
    widen(extra, (uint64_t *[]){&size, &packed_size, &offset});

    const char *local = record_at(contents, offset, LOCAL, LOCAL_BYTES);
    if (!local) return damaged();
    offset += LOCAL_BYTES + lace_read_unsigned(local + LOCAL_NAME_LENGTH, 2) +
              lace_read_unsigned(local + LOCAL_EXTRA_LENGTH, 2);
    if (!holds(contents, offset, packed_size)) return damaged();
    member->deflated = method == Z_DEFLATED;
    if (size > packed_size * (member->deflated ? DEFLATE_BEST_RATIO : 1))
        return LACE_FAIL(LACE_ERROR_DATA, "%llu bytes are promised, which %llu cannot hold",
                         (unsigned long long)size, (unsigned long long)packed_size);
    member->packed = (lace_span){contents.begin + offset, contents.begin + offset + packed_size};
    member->size = (int64_t)size;
    member->checksum = (uint32_t)lace_read_unsigned(entry + ENTRY_CHECKSUM, 4);
    return LACE_OK;
}

lace_status lace_npz_parse(lace_span contents, lace_pool *pool, lace_npz *archive) {
    uint64_t offset, count;
    LACE_TRY(find_directory(contents, &offset, &count));
    if (count > INT32_MAX || !holds(contents, offset, count * ENTRY_BYTES)) return damaged();
    lace_npz_member *members;
    LACE_TAKE(pool, members, (int64_t)count);
    *archive = (lace_npz){0, members};
    int64_t unclaimed = contents.end - contents.begin;
    for (uint64_t i = 0; i < count; i++) {
        const char *entry = record_at(contents, offset, ENTRY, ENTRY_BYTES);
        if (!entry) return damaged();
        const uint64_t name_length = lace_read_unsigned(entry + ENTRY_NAME_LENGTH, 2);
        const uint64_t extra_length = lace_read_unsigned(entry + ENTRY_EXTRA_LENGTH, 2);
        offset += ENTRY_BYTES + name_length + extra_length +
                  lace_read_unsigned(entry + ENTRY_COMMENT_LENGTH, 2);
        if (!holds(contents, offset, 0)) return damaged();

        lace_npz_member member = {.name = {entry + ENTRY_BYTES, entry + ENTRY_BYTES + name_length}};
        const lace_span extra = {member.name.end, member.name.end + extra_length};
        if (!lace_span_take_suffix(&member.name, member_suffix)) continue;
        LACE_TRY_IN(locate_member(contents, entry, extra, &member), "array \"%.*s\"",
                    LACE_SPAN_ARGS(member.name));
        unclaimed -= member.packed.end - member.packed.begin;
        if (unclaimed < 0) return LACE_FAIL(LACE_ERROR_DATA, "the NPZ archive's arrays overlap");
        members[archive->count++] = member;
    }
    return LACE_OK;
}

const lace_npz_member *lace_npz_find(const lace_npz *archive, const char *name) {
    for (int32_t i = 0; i < archive->count; i++)
        if (lace_span_is(archive->members[i].name, name)) return &archive->members[i];
    return NULL;
}

static lace_status inflate_member(const lace_npz_member *member, char *unpacked) {
    z_stream stream = {.next_in = (const Bytef *)member->packed.begin,
                       .next_out = (Bytef *)unpacked};
    if (inflateInit2(&stream, -MAX_WBITS) != Z_OK)
        return LACE_FAIL(LACE_ERROR_MEMORY, "out of memory while unpacking");
    const int64_t packed_size = member->packed.end - member->packed.begin;
    int result = Z_OK;
    while (result == Z_OK) {
        stream.avail_in = (uInt)LACE_MIN(packed_size - (int64_t)stream.total_in, INFLATE_STEP);
        stream.avail_out = (uInt)LACE_MIN(member->size - (int64_t)stream.total_out, INFLATE_STEP);
        result = inflate(&stream, Z_NO_FLUSH);
    }
    const bool whole = result == Z_STREAM_END && (int64_t)stream.total_out == member->size;
    inflateEnd(&stream);
    return whole ? LACE_OK : damaged();
}

static lace_status read_member(const lace_npz_member *member, lace_pool *pool,
                               lace_npy_array *array) {
    const char *bytes = member->packed.begin;
    if (member->deflated) {
        char *unpacked;
        LACE_TAKE(pool, unpacked, member->size);
        LACE_TRY(inflate_member(member, unpacked));
        bytes = unpacked;
    }
    if (crc32_z(0, (const Bytef *)bytes, (size_t)member->size) != member->checksum)
        return LACE_FAIL(LACE_ERROR_DATA, "its checksum is wrong, so the archive is damaged");
    return lace_npy_parse((lace_span){bytes, bytes + member->size}, pool, array);
}

lace_status lace_npz_array(const lace_npz_member *member, lace_pool *pool, lace_npy_array *array) {
    LACE_TRY_IN(read_member(member, pool, array), "array \"%.*s\"", LACE_SPAN_ARGS(member->name));
    return LACE_OK;
}
