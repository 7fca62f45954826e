#include "base/buffer.h"

#include "base/c_locale.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static bool make_room(lace_buffer *buffer, size_t count) {
    if (buffer->status == LACE_OK)
        buffer->status =
            lace_reserve(&buffer->data, &buffer->capacity, buffer->size + (int64_t)count + 1, 1);
    return buffer->status == LACE_OK;
}

void lace_buffer_append(lace_buffer *buffer, const void *bytes, size_t count) {
    if (!make_room(buffer, count)) return;
    if (count) memcpy(buffer->data + buffer->size, bytes, count);
    buffer->size += (int64_t)count;
    buffer->data[buffer->size] = '\0';
}

void lace_buffer_print(lace_buffer *buffer, const char *format, ...) {
    const locale_t callers = lace_use_c_locale();
    /* The first try learns the length, if the guess is too short. */
    for (size_t length = 64; make_room(buffer, length);) {
        const size_t room = (size_t)(buffer->capacity - buffer->size);
        va_list arguments;
        va_start(arguments, format);
        const int written = vsnprintf(buffer->data + buffer->size, room, format, arguments);
        va_end(arguments);
        length = (size_t)LACE_MAX(written, 0);
        if (length < room) {
            buffer->size += (int64_t)length;
            break;
        }
    }
    if (buffer->data) buffer->data[buffer->size] = '\0';
    uselocale(callers);
}

void lace_buffer_free(lace_buffer *buffer) {
    lace_free(buffer->data);
    *buffer = (lace_buffer){0};
}
