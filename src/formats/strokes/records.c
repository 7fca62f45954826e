#include "formats/strokes/records.h"

#include "base/file.h"
#include "base/text_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct record_place {
    int64_t offset;
    uint32_t bytes, number;
} record_place;

struct lace_records {
    lace_source *source;
    const lace_record_syntax *syntax;
    char *path;
    lace_buffer contents; /* empty once a plain file is indexed */
    record_place *places;
    int32_t *labels;
    int64_t place_capacity, label_capacity;
};

lace_status lace_records_add(lace_records *records, lace_span record, int64_t number,
                             lace_span label) {
    lace_source *source = records->source;
    if (record.end - record.begin > UINT32_MAX || number > UINT32_MAX)
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED, "a file holds up to 2^32 records of 4 GiB each");
    LACE_RESERVE(records->places, records->place_capacity, source->count + 1);
    LACE_RESERVE(records->labels, records->label_capacity, source->count + 1);
    records->places[source->count] =
        (record_place){record.begin - records->contents.data, (uint32_t)(record.end - record.begin),
                       (uint32_t)number};
    int32_t *position = &records->labels[source->count++];
    *position = -1;
    if (label.begin == label.end) return LACE_OK;
    source->labelling = LACE_LABEL_PER_SAMPLE;
    return lace_class_add(&source->classes, label, position);
}

/* The file is opened each time, as a folder may hold more files than a process may keep open. */
static lace_status read_at(const char *path, int64_t offset, size_t count, char *bytes) {
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    const ssize_t got = file < 0 ? -1 : pread(file, bytes, count, offset);
    const int error = errno;
    if (file >= 0) close(file);
    if (got == (ssize_t)count) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_IO, "%s: cannot read it: %s", path,
                     got < 0 ? strerror(error) : "it has shrunk since it was opened");
}

static lace_status get(const lace_source *source, int64_t index, lace_pool *scratch,
                       lace_raw *raw) {
    const lace_records *records = source->own;
    const record_place *place = &records->places[index];
    char *bytes = records->contents.data ? records->contents.data + place->offset : NULL;
    if (!bytes) {
        LACE_TAKE(scratch, bytes, place->bytes);
        LACE_TRY(read_at(records->path, place->offset, place->bytes, bytes));
    }
    *raw = (lace_raw){.kind = LACE_RAW_STROKES, .label = records->labels[index], .weight = 1};
    LACE_TRY_IN(
        records->syntax->decode((lace_span){bytes, bytes + place->bytes}, scratch, &raw->strokes),
        "%s: %s %u", records->path, records->syntax->unit, place->number);
    return LACE_OK;
}

static void close_records(lace_source *source) {
    lace_records *records = source->own;
    lace_free(records->path);
    lace_buffer_free(&records->contents);
    lace_free(records->places);
    lace_free(records->labels);
    lace_free(records);
}

static bool is_stored_plain(const char *path, const lace_buffer *contents) {
    struct stat info;
    char start[4];
    return stat(path, &info) == 0 && S_ISREG(info.st_mode) && info.st_size == contents->size &&
           read_at(path, 0, sizeof start, start) == LACE_OK &&
           memcmp(start, contents->data, sizeof start) == 0;
}

lace_status lace_records_open(const char *path, const lace_record_syntax *syntax,
                              const lace_open_options *options, lace_source *source) {
    lace_records *records = NULL;
    LACE_NEW(records, 1);
    *records = (lace_records){source, syntax, lace_copy_text(path, strlen(path))};
    source->own = records;
    source->get = get;
    source->close = close_records;
    if (!records->path) return LACE_ERROR_MEMORY;
    LACE_TRY(syntax->textual ? lace_text_read(path, options->run.encoding, &records->contents)
                             : lace_file_read(path, &records->contents));
    LACE_TRY_IN(syntax->index(lace_buffer_span(&records->contents), records), "%s", path);
    if (source->count == 0) return LACE_FAIL(LACE_ERROR_DATA, "%s: it holds no drawings", path);
    if (is_stored_plain(path, &records->contents)) lace_buffer_free(&records->contents);
    return lace_source_sort_classes(source, records->labels, source->count);
}
