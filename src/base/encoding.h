/* Text is UTF-8 inside the library, whatever it was saved as. */
#ifndef LACE_BASE_ENCODING_H
#define LACE_BASE_ENCODING_H

#include "base/buffer.h"

bool lace_is_utf8(lace_span text);
/* Appends Latin-1 text as UTF-8. */
void lace_append_latin1(lace_buffer *out, lace_span text);
/* Converts UTF-16 that has a byte-order mark, even if cut short, and leaves all else as it is. */
lace_status lace_decode_utf16(lace_buffer *contents);

#endif
