/* An NPZ file is a zip archive of NPY files, which libzip reads from memory. */
#include "formats/containers/npz.h"

#include <string.h>
#include <zip.h>

enum { DEFLATE_BEST_RATIO = 1032 };

static const char member_suffix[] = ".npy";

static lace_status damaged(void) {
    return LACE_FAIL(LACE_ERROR_DATA, "the NPZ archive is damaged or cut short");
}

static lace_status open_archive(lace_span contents, zip_t **zip) {
    zip_source_t *source = zip_source_buffer_create(
        contents.begin, (uint64_t)(contents.end - contents.begin), 0, NULL);
    *zip = source ? zip_open_from_source(source, ZIP_RDONLY, NULL) : NULL;
    if (*zip) return LACE_OK;
    zip_source_free(source);
    return damaged();
}

/* The directory is at the end, so only the first member's own header can tell. */
bool lace_npz_recognise(lace_span start) {
    enum { NAME_LENGTH_AT = 26, NAME_AT = 30 };
    const int64_t size = start.end - start.begin;
    if (size < NAME_AT || memcmp(start.begin, "PK\3\4", 4) != 0) return false;
    const int64_t end = NAME_AT + (int64_t)lace_read_unsigned(start.begin + NAME_LENGTH_AT, 2);
    return end <= size &&
           lace_span_take_suffix(&(lace_span){start.begin + NAME_AT, start.begin + end},
                                 member_suffix);
}

/* No size is believed that the file's own could not back. */
static lace_status check_entry(const zip_stat_t *entry, uint64_t *unclaimed) {
    const bool deflated = entry->comp_method == ZIP_CM_DEFLATE;
    if ((entry->comp_method != ZIP_CM_STORE && !deflated) ||
        entry->encryption_method != ZIP_EM_NONE)
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED,
                         "it is encrypted, or packed otherwise than by deflate");
    if (entry->comp_size > *unclaimed)
        return LACE_FAIL(LACE_ERROR_DATA, "the archive's arrays overlap, or it is cut short");
    *unclaimed -= entry->comp_size;
    if (entry->size <= entry->comp_size * (deflated ? DEFLATE_BEST_RATIO : 1)) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_DATA, "%llu bytes are promised, which %llu cannot hold",
                     (unsigned long long)entry->size, (unsigned long long)entry->comp_size);
}

static lace_status list_members(zip_t *zip, lace_span contents, lace_pool *pool,
                                lace_npz *archive) {
    uint64_t unclaimed = (uint64_t)(contents.end - contents.begin);
    const int64_t count = zip_get_num_entries(zip, 0);
    lace_npz_member *members;
    LACE_TAKE(pool, members, count);
    *archive = (lace_npz){0, members};
    for (uint64_t i = 0; i < (uint64_t)count; i++) {
        zip_stat_t entry;
        if (zip_stat_index(zip, i, 0, &entry) != 0 || archive->count == INT32_MAX) return damaged();
        lace_span name = lace_span_of(entry.name);
        if (!lace_span_take_suffix(&name, member_suffix)) continue;
        LACE_TRY_IN(check_entry(&entry, &unclaimed), "array \"%.*s\"", LACE_SPAN_ARGS(name));
        char *copy;
        LACE_TAKE(pool, copy, name.end - name.begin);
        name = (lace_span){copy, mempcpy(copy, name.begin, (size_t)(name.end - name.begin))};
        members[archive->count++] = (lace_npz_member){name, contents, i, (int64_t)entry.size};
    }
    return LACE_OK;
}

lace_status lace_npz_parse(lace_span contents, lace_pool *pool, lace_npz *archive) {
    zip_t *zip;
    LACE_TRY(open_archive(contents, &zip));
    const lace_status status = list_members(zip, contents, pool, archive);
    zip_discard(zip);
    return status;
}

const lace_npz_member *lace_npz_find(const lace_npz *archive, const char *name) {
    for (int32_t i = 0; i < archive->count; i++)
        if (lace_span_is(archive->members[i].name, name)) return &archive->members[i];
    return NULL;
}

static lace_status read_member(const lace_npz_member *member, lace_pool *pool,
                               lace_npy_array *array) {
    char *bytes;
    zip_t *zip;
    LACE_TAKE(pool, bytes, member->size);
    LACE_TRY(open_archive(member->archive, &zip));
    zip_file_t *file = zip_fopen_index(zip, member->index, 0);
    /* Reading past the end compares the checksum. */
    const bool whole = file && zip_fread(file, bytes, (uint64_t)member->size) == member->size &&
                       zip_fread(file, &(char){0}, 1) == 0;
    if (file) zip_fclose(file);
    zip_discard(zip);
    if (!whole) return damaged();
    return lace_npy_parse((lace_span){bytes, bytes + member->size}, pool, array);
}

lace_status lace_npz_array(const lace_npz_member *member, lace_pool *pool, lace_npy_array *array) {
    LACE_TRY_IN(read_member(member, pool, array), "array \"%.*s\"", LACE_SPAN_ARGS(member->name));
    return LACE_OK;
}
