/* In the inference-only build these take the place of base/reader.c and models/model_open.c, which
 * need zlib, liblzma and expat. */
#include "base/file.h"
#include "formats/models/model_file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

lace_status lace_file_read(const char *path, lace_buffer *contents) {
    char chunk[1 << 14];
    FILE *file = fopen(path, "rbe");
    while (file && !feof(file) && !ferror(file) && contents->status == LACE_OK)
        lace_buffer_append(contents, chunk, fread(chunk, 1, sizeof chunk, file));
    lace_status status = contents->status;
    if (!file || ferror(file))
        status = LACE_FAIL(LACE_ERROR_IO, "%s: cannot read: %s", path, strerror(errno));
    if (file) (void)fclose(file);
    if (status != LACE_OK) lace_buffer_free(contents);
    return status;
}

lace_status lace_model_open(const char *path, const lace_warnings *warnings, lace_model **model) {
    (void)warnings;
    return lace_model_read(path, model);
}
