/* Reading files, compressed or not, and writing them whole or not at all.
 * Messages name the file. */
#ifndef LACE_BASE_FILE_H
#define LACE_BASE_FILE_H

#include "base/buffer.h"
#include "base/names.h"

/* A file read in order. gzip and xz are recognised by content and unpacked on the way. */
typedef struct lace_reader lace_reader;

lace_status lace_reader_open(const char *path, lace_reader **reader);
/* `*got` is less than `count` only at the end of the file. */
lace_status lace_reader_read(lace_reader *reader, void *bytes, size_t count, size_t *got);
void lace_reader_close(lace_reader *reader);

/* Reads all of a file, or up to `limit` bytes from its start, into an empty buffer. */
lace_status lace_file_read(const char *path, lace_buffer *contents);
lace_status lace_file_read_start(const char *path, int64_t limit, lace_buffer *contents);

/* Fails for a pipe, whose bytes the first reading would take from the second. */
lace_status lace_file_check_rereadable(const char *path);

enum { LACE_RECOGNITION_BYTES = 4096 };

/* Reads that much of a file's start, to tell its format by. */
lace_status lace_file_peek(const char *path, lace_buffer *start);

/* Writes beside `path`, then syncs and renames. A failed write is reported by the commit. */
typedef struct lace_writer lace_writer;

lace_status lace_writer_open(const char *path, lace_writer **writer);
void lace_writer_write(lace_writer *writer, const void *bytes, size_t count);
/* Replaces the first bytes, for a header that is known last. */
void lace_writer_rewrite_start(lace_writer *writer, const void *bytes, size_t count);
/* Both free the writer. */
lace_status lace_writer_commit(lace_writer *writer);
void lace_writer_abandon(lace_writer *writer);

/* A process that is killed while writing leaves a draft, which has this much of the file's name. */
enum { LACE_DRAFT_NAME_BYTES = 100 };
/* Removes the folder's drafts of files with these names. */
void lace_drafts_remove(const char *folder, const lace_names *names);

lace_status lace_file_write(const char *path, const void *bytes, size_t count);

#endif
