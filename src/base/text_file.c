#include "base/text_file.h"

#include "base/file.h"

#include <errno.h>
#include <iconv.h>

static lace_status fail_undecodable(const lace_buffer *before, const char *encoding) {
    lace_lines lines = {lace_buffer_span(before)};
    int64_t number = 1;
    for (lace_span line; lace_lines_next(&lines, &line);) number += line.end != lines.rest.begin;
    return LACE_FAIL(LACE_ERROR_DATA,
                     "line %lld: the text is not %s; name its encoding with --encoding, such as "
                     "cp1252 or utf-16",
                     (long long)number, encoding);
}

static lace_status convert(iconv_t decoder, const char *encoding, const lace_buffer *bytes,
                           lace_buffer *text) {
    enum { STEP = 1 << 14 };
    char *in = bytes->data, piece[STEP];
    LACE_RESERVE(text->data, text->capacity, bytes->size + 1);
    /* The last round, with no input, gives a letter that was held back for its accent. */
    for (size_t left = (size_t)bytes->size, last = false; !last;) {
        char *out = piece;
        size_t room = STEP;
        last = left == 0;
        const bool stuck =
            iconv(decoder, last ? NULL : &in, &left, &out, &room) == (size_t)-1 && errno != E2BIG;
        lace_span made = {piece, out};
        if (text->size == 0) made = lace_lines_of(piece, out - piece).rest;
        lace_buffer_append(text, made.begin, (size_t)(made.end - made.begin));
        LACE_TRY(text->status);
        if (stuck) return fail_undecodable(text, encoding);
    }
    return LACE_OK;
}

lace_status lace_text_decode(lace_buffer *contents, const char *encoding) {
    if (!encoding) encoding = "UTF-8";
    iconv_t decoder = iconv_open("UTF-8", encoding);
    if ((intptr_t)decoder == -1)
        return LACE_FAIL(errno == ENOMEM ? LACE_ERROR_MEMORY : LACE_ERROR_ARGUMENT,
                         "cannot decode \"%s\"; `iconv -l` lists what --encoding takes", encoding);
    lace_buffer text = {0};
    const lace_status status = convert(decoder, encoding, contents, &text);
    iconv_close(decoder);
    lace_buffer_free(contents);
    *contents = text;
    return status;
}

lace_status lace_text_read(const char *path, const char *encoding, lace_buffer *text) {
    LACE_TRY(lace_file_read(path, text));
    const lace_status status = lace_text_decode(text, encoding);
    if (status != LACE_OK) lace_buffer_free(text);
    LACE_TRY_IN(status, "%s", path);
    return LACE_OK;
}

lace_status lace_text_peek(const char *path, const char *encoding, lace_buffer *start) {
    if (!encoding) return lace_file_peek(path, start);
    LACE_TRY(lace_file_check_rereadable(path));
    LACE_TRY(lace_file_read_start(path, sizeof(uint32_t) * LACE_RECOGNITION_BYTES, start));
    const lace_status status = lace_text_decode(start, encoding);
    if (status != LACE_OK && status != LACE_ERROR_DATA) {
        lace_buffer_free(start);
        return status;
    }
    start->size = LACE_MIN(start->size, LACE_RECOGNITION_BYTES);
    start->data[start->size] = '\0';
    return LACE_OK;
}
