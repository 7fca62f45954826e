/* A growing run of bytes, always followed by a zero byte. Start from {0}.
 * A failed append is remembered, so a writer checks `status` once at the end. */
#ifndef LACE_BASE_BUFFER_H
#define LACE_BASE_BUFFER_H

#include "base/text.h"

typedef struct lace_buffer {
    char *data;
    int64_t size, capacity;
    lace_status status;
} lace_buffer;

void lace_buffer_append(lace_buffer *buffer, const void *bytes, size_t count);
/* As printf in the "C" locale, whatever the calling program has set. */
void lace_buffer_print(lace_buffer *buffer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void lace_buffer_free(lace_buffer *buffer);

static inline lace_span lace_buffer_span(const lace_buffer *buffer) {
    const char *begin = buffer->data ? buffer->data : "";
    return (lace_span){begin, begin + buffer->size};
}

#endif
