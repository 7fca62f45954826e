#include "base/text_file.h"

#include "base/file.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

enum { STEP = 1 << 14 };

static lace_status fail_undecodable(const lace_buffer *before, const char *encoding) {
    lace_lines lines = {lace_buffer_span(before)};
    int64_t number = 1;
    for (lace_span line; lace_lines_next(&lines, &line);) number += line.end != lines.rest.begin;
    return LACE_FAIL(LACE_ERROR_DATA,
                     "line %lld: the text is not %s; name its encoding with --encoding, such as "
                     "cp1252 or utf-16",
                     (long long)number, encoding);
}

typedef struct decoder {
    iconv_t iconv;
    const char *encoding;
    lace_buffer *text;
} decoder;

static lace_status begin(const char *encoding, lace_buffer *text, decoder *made) {
    if (!encoding) encoding = "UTF-8";
    *made = (decoder){iconv_open("UTF-8", encoding), encoding, text};
    if ((intptr_t)made->iconv != -1) return LACE_OK;
    return LACE_FAIL(errno == ENOMEM ? LACE_ERROR_MEMORY : LACE_ERROR_ARGUMENT,
                     "cannot decode \"%s\"; `iconv -l` lists what --encoding takes", encoding);
}

/* Unless these are the `last` bytes, a letter that is cut short is left for the next call. */
static lace_status convert(const decoder *d, char **bytes, size_t *left, bool last) {
    char piece[STEP];
    /* A round without input gives a letter that was held back for its accent. */
    for (bool flushing = false; *left > 0 || (last && !flushing);) {
        char *out = piece;
        size_t room = STEP;
        flushing = *left == 0;
        const int error =
            iconv(d->iconv, flushing ? NULL : bytes, left, &out, &room) == (size_t)-1 ? errno : 0;
        const lace_span made =
            d->text->size ? (lace_span){piece, out} : lace_lines_of(piece, out - piece).rest;
        lace_buffer_append(d->text, made.begin, (size_t)(made.end - made.begin));
        LACE_TRY(d->text->status);
        if (error == EINVAL && !last) break;
        if (error && error != E2BIG) return fail_undecodable(d->text, d->encoding);
    }
    return LACE_OK;
}

lace_status lace_text_decode(lace_buffer *contents, const char *encoding) {
    lace_buffer text = {0};
    decoder d;
    LACE_TRY(begin(encoding, &text, &d));
    const lace_status status =
        convert(&d, &(char *){contents->data}, &(size_t){(size_t)contents->size}, true);
    iconv_close(d.iconv);
    lace_buffer_free(contents);
    *contents = text;
    return status;
}

/* Piece by piece, so that a large file is not held twice. */
static lace_status convert_file(const decoder *d, lace_reader *reader, const char *path) {
    char bytes[STEP];
    for (size_t left = 0, got = 1; got > 0;) {
        char *next = bytes;
        LACE_TRY(lace_reader_read(reader, bytes + left, STEP - left, &got));
        left += got;
        LACE_TRY_IN(convert(d, &next, &left, got == 0), "%s", path);
        memmove(bytes, next, left);
    }
    return LACE_OK;
}

lace_status lace_text_read(const char *path, const char *encoding, lace_buffer *text) {
    decoder d;
    LACE_TRY_IN(begin(encoding, text, &d), "%s", path);
    lace_reader *reader = NULL;
    lace_status status = lace_reader_open(path, &reader);
    if (status == LACE_OK) status = convert_file(&d, reader, path);
    lace_reader_close(reader);
    iconv_close(d.iconv);
    if (status != LACE_OK) lace_buffer_free(text);
    return status;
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
