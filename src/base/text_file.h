/* Where text comes in. Inside the library it is UTF-8, without a byte-order mark.
 * `encoding` is one of iconv's names, or NULL for UTF-8. */
#ifndef LACE_BASE_TEXT_FILE_H
#define LACE_BASE_TEXT_FILE_H

#include "base/buffer.h"

/* Replaces the bytes by their text. If some do not decode, the text before them is left, and the
 * message names their line. */
lace_status lace_text_decode(lace_buffer *contents, const char *encoding);
/* Reads all of a file, packed or not, into an empty buffer. Messages name the file. */
lace_status lace_text_read(const char *path, const char *encoding, lace_buffer *text);
/* As lace_file_peek, and decoded as far as it goes if an encoding is named. */
lace_status lace_text_peek(const char *path, const char *encoding, lace_buffer *start);

#endif
