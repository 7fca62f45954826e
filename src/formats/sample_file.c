#include "formats/sample_file.h"

#include "base/file.h"
#include "base/text_file.h"
#include "formats/registry.h"

#include <string.h>

/* A listing goes by names where it can, and many a .png is a JPEG. */
static const lace_format *true_format(const lace_format *listed, lace_span contents) {
    const lace_span start = {contents.begin,
                             contents.begin +
                                 LACE_MIN(contents.end - contents.begin, LACE_RECOGNITION_BYTES)};
    if (!listed->recognise || listed->recognise(start)) return listed;
    const lace_format *found = lace_format_match("", start, &(lace_open_options){0});
    return found && found->parse && found->kind == listed->kind ? found : listed;
}

static lace_status parse(const char *path, const lace_format *format,
                         const lace_open_options *options, lace_buffer *bytes, lace_pool *scratch,
                         lace_raw *raw) {
    if (format->takes & LACE_TAKES_ENCODING &&
        !(format->is_binary && format->is_binary(lace_buffer_span(bytes))))
        LACE_TRY(lace_text_decode(bytes, options->run.encoding));
    char *copy = NULL;
    const int64_t size = bytes->size;
    LACE_TAKE(scratch, copy, size + 1);
    memcpy(copy, lace_buffer_span(bytes).begin, (size_t)size + 1);
    lace_buffer_free(bytes);
    *raw = (lace_raw){.kind = format->kind, .label = -1, .weight = 1};
    const lace_status status =
        format->parse(path, (lace_span){copy, copy + size}, options, scratch, raw);
    return status == LACE_ERROR_DATA && size == 0 ? LACE_FAIL(status, "the file is empty") : status;
}

lace_status lace_sample_file_read(const char *path, const lace_format *format,
                                  const lace_open_options *options, lace_pool *scratch,
                                  lace_raw *raw) {
    lace_buffer bytes = {0};
    LACE_TRY(lace_file_read(path, &bytes));
    format = true_format(format, lace_buffer_span(&bytes));
    const lace_status status = parse(path, format, options, &bytes, scratch, raw);
    lace_buffer_free(&bytes);
    LACE_TRY_IN(status, "%s", path);
    return LACE_OK;
}
