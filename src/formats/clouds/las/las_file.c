#include "formats/clouds/las/las_file.h"

#include "formats/containers/scalar.h"

#include <string.h>

enum { BATCH_BYTES = 1 << 20, LARGEST_READ_RECORD = 1 << 24 };

/* Gives up to `count` bytes, at most BATCH_BYTES, which last until the next call. */
static lace_status read_at(lace_las_file *file, int64_t start, int64_t count, lace_span *bytes) {
    if (file->contents.begin) {
        const int64_t size = file->contents.end - file->contents.begin;
        start = LACE_MIN(start, size);
        const char *begin = file->contents.begin + start;
        *bytes = (lace_span){begin, begin + LACE_MIN(count, size - start)};
        return LACE_OK;
    }
    if (file->stream && start < file->at) {
        lace_reader_close(file->stream);
        file->stream = NULL;
    }
    if (!file->stream) {
        file->at = 0;
        LACE_TRY(lace_reader_open(file->path, &file->stream));
    }
    *bytes = (lace_span){file->batch, file->batch};
    for (size_t got = 1; got > 0;) {
        const bool there = file->at == start;
        LACE_TRY(lace_reader_read(file->stream, file->batch,
                                  (size_t)(there ? count : LACE_MIN(start - file->at, BATCH_BYTES)),
                                  &got));
        file->at += (int64_t)got;
        if (!there) continue;
        bytes->end += got;
        break;
    }
    return LACE_OK;
}

/* Goes over the bytes from `start` to `end`, or to the file's end. Any of the takers may be NULL.
 */
static lace_status go_over(lace_las_file *file, int64_t start, int64_t end, lace_buffer *buffer,
                           lace_writer *writer, int64_t *count) {
    int64_t at = start;
    for (lace_span bytes; at < end; at += bytes.end - bytes.begin) {
        LACE_TRY(read_at(file, at, LACE_MIN(end - at, BATCH_BYTES), &bytes));
        if (bytes.begin == bytes.end) break;
        if (buffer) lace_buffer_append(buffer, bytes.begin, (size_t)(bytes.end - bytes.begin));
        if (writer) lace_writer_write(writer, bytes.begin, (size_t)(bytes.end - bytes.begin));
    }
    if (count) *count = at - start;
    return buffer ? buffer->status : LACE_OK;
}

lace_status lace_las_copy(lace_las_file *file, int64_t start, int64_t end, lace_writer *writer) {
    return go_over(file, start, end, NULL, writer, NULL);
}

lace_status lace_las_read_record(lace_las_file *file, const lace_las_record *record,
                                 lace_buffer *body) {
    if (!record) return LACE_OK;
    const int64_t size = LACE_MIN(record->end - record->body, LARGEST_READ_RECORD);
    return go_over(file, record->body, record->body + size, body, NULL, NULL);
}

const lace_las_record *lace_las_find(const lace_las_file *file, const char *owner, int32_t id) {
    for (int64_t i = file->record_count - 1; i >= 0; i--)
        if (file->records[i].id == id && strcmp(file->records[i].owner, owner) == 0)
            return &file->records[i];
    return NULL;
}

static lace_las_record record_at(const char *head, int64_t start, bool extended) {
    lace_las_record record = {.id = (int32_t)lace_read_unsigned(head + LACE_VLR_ID, 2),
                              .extended = extended,
                              .start = start,
                              .body =
                                  start + (extended ? LACE_EVLR_HEAD_BYTES : LACE_VLR_HEAD_BYTES)};
    memcpy(record.owner, head + LACE_VLR_OWNER, LACE_VLR_OWNER_BYTES);
    const uint64_t length = lace_read_unsigned(head + LACE_VLR_LENGTH, extended ? 8 : 2);
    record.end = record.body + (int64_t)LACE_MIN(length, (uint64_t)(INT64_MAX - record.body));
    return record;
}

static lace_status add_record(lace_las_file *file, lace_las_record record) {
    LACE_RESERVE(file->records, file->record_capacity, file->record_count + 1);
    file->records[file->record_count++] = record;
    return LACE_OK;
}

/* Many programs have counted these wrongly, so those that fit before the points are taken. */
static lace_status list_leading_records(lace_las_file *file) {
    const lace_buffer *header = &file->header;
    const int64_t count = (int64_t)lace_read_unsigned(header->data + LACE_LAS_VLR_COUNT, 4);
    for (int64_t at = file->layout.header_bytes;
         file->record_count < count && at + LACE_VLR_HEAD_BYTES <= header->size;) {
        const lace_las_record record = record_at(header->data + at, at, false);
        if (record.end > header->size) break;
        LACE_TRY(add_record(file, record));
        at = record.end;
    }
    return LACE_OK;
}

/* Gives how many extended records there are. LAS 1.3 has at most one, for waveforms. */
static int64_t find_trailer(lace_las_file *file) {
    const char *header = file->header.data;
    const lace_las_layout *layout = &file->layout;
    int64_t start = 0, count = 0;
    if (layout->minor_version >= 4) {
        start = lace_read_signed(header + LACE_LAS_EVLR_START, 8);
        count = (int64_t)lace_read_unsigned(header + LACE_LAS_EVLR_COUNT, 4);
    }
    if (count == 0 && layout->minor_version >= 3 && layout->header_bytes >= LACE_LAS_EVLR_START &&
        header[LACE_LAS_ENCODING] & LACE_LAS_INNER_WAVEFORMS) {
        start = lace_read_signed(header + LACE_LAS_WAVEFORM_START, 8);
        count = 1;
    }
    const bool found = count > 0 && start >= layout->points_start;
    file->trailer_start = found ? start : INT64_MAX;
    return found ? count : 0;
}

static lace_status list_trailing_records(lace_las_file *file, int64_t count) {
    for (int64_t i = 0, at = file->trailer_start; i < count; i++) {
        lace_span head, last = {0};
        LACE_TRY(read_at(file, at, LACE_EVLR_HEAD_BYTES, &head));
        if (head.end - head.begin == LACE_EVLR_HEAD_BYTES) {
            const lace_las_record record = record_at(head.begin, at, true);
            LACE_TRY(add_record(file, record));
            last = head;
            if (record.end > record.body) LACE_TRY(read_at(file, record.end - 1, 1, &last));
            at = record.end;
        }
        if (last.begin == last.end)
            return LACE_FAIL(LACE_ERROR_DATA,
                             "the file is cut short or damaged: extended record %lld of %lld runs "
                             "past its end",
                             (long long)i + 1, (long long)count);
    }
    return LACE_OK;
}

static lace_status fail_count(const lace_las_layout *layout, int64_t held) {
    return LACE_FAIL(LACE_ERROR_DATA, "the header promises %lld points, but the file holds %lld",
                     (long long)layout->points, (long long)held);
}

/* A program that knows only the older count changes only that one. The file's size tells. */
static lace_status settle_count(lace_las_file *file) {
    lace_las_layout *layout = &file->layout;
    int64_t room = 0;
    if (!layout->compressed)
        LACE_TRY(go_over(file, layout->points_start, file->trailer_start, NULL, NULL, &room));
    const int64_t held = room / layout->record_bytes;
    if (held != layout->points && held != layout->rival_count)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "the header counts %lld points, but %lld in its field for older programs",
                         (long long)layout->points, (long long)layout->rival_count);
    layout->points = held;
    return LACE_OK;
}

lace_status lace_las_open(lace_las_file *file) {
    lace_las_layout *layout = &file->layout;
    lace_span start;
    if (!file->contents.begin) LACE_NEW(file->batch, BATCH_BYTES);
    LACE_TRY(read_at(file, 0, LACE_LAS_HEADER_BYTES, &start));
    LACE_TRY(lace_las_read_layout(start, layout));
    if (layout->compressed && !file->batch) LACE_NEW(file->batch, BATCH_BYTES);
    LACE_TRY(go_over(file, 0, layout->points_start, &file->header, NULL, NULL));
    if (file->header.size < layout->points_start) return fail_count(layout, 0);
    LACE_TRY(list_leading_records(file));
    const int64_t trailing = find_trailer(file);
    if (layout->rival_count) LACE_TRY(settle_count(file));
    return list_trailing_records(file, trailing);
}

void lace_las_close(lace_las_file *file) {
    if (file->stream) lace_reader_close(file->stream);
    lace_laz_close(file->laz);
    lace_buffer_free(&file->header);
    lace_free(file->records);
    lace_free(file->batch);
}

static lace_status read_batch(lace_las_file *file, int64_t done, int64_t count,
                              const char **records) {
    const lace_las_layout *layout = &file->layout;
    *records = file->batch;
    if (layout->compressed) return lace_laz_read(file->laz, count, file->batch);
    const int64_t start = layout->points_start + done * layout->record_bytes;
    lace_span bytes;
    LACE_TRY(read_at(file, start,
                     LACE_MIN(count * layout->record_bytes, file->trailer_start - start), &bytes));
    *records = bytes.begin;
    const int64_t got = (bytes.end - bytes.begin) / layout->record_bytes;
    return got == count ? LACE_OK : fail_count(layout, done + got);
}

/* A writer that was stopped leaves a count that is too low. Other bytes may follow the points, but
 * hardly a whole number of records. */
static lace_status check_surplus(lace_las_file *file) {
    const lace_las_layout *layout = &file->layout;
    int64_t rest;
    LACE_TRY(go_over(file, layout->points_start + layout->points * layout->record_bytes,
                     file->trailer_start, NULL, NULL, &rest));
    const int64_t more = rest / layout->record_bytes;
    if (more == 0 || (layout->points > 0 && rest % layout->record_bytes != 0)) return LACE_OK;
    return fail_count(layout, layout->points + more);
}

lace_status lace_las_pass(lace_las_file *file, lace_las_task *task, void *context) {
    const lace_las_layout *layout = &file->layout;
    lace_laz_close(file->laz);
    file->laz = NULL;
    if (layout->compressed) LACE_TRY(lace_laz_open(file->path, layout, &file->laz));
    bool stop = false;
    for (int64_t done = 0, count; done < layout->points && !stop; done += count) {
        const char *records;
        count = LACE_MIN(layout->points - done, BATCH_BYTES / layout->record_bytes);
        LACE_TRY(read_batch(file, done, count, &records));
        LACE_TRY(task(context, records, count, &stop));
    }
    return stop || layout->compressed ? LACE_OK : check_surplus(file);
}
