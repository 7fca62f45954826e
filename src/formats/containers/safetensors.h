/* The safetensors container: a JSON header, then the tensors' bytes. */
#ifndef LACE_FORMATS_CONTAINERS_SAFETENSORS_H
#define LACE_FORMATS_CONTAINERS_SAFETENSORS_H

#include "base/buffer.h"
#include "base/fields.h"
#include "base/file.h"
#include "base/text.h"

enum { LACE_STORED_MAX_RANK = 8 };

typedef struct lace_stored_tensor {
    const char *name;
    const char *dtype; /* such as "F32" or "I32" */
    int32_t rank;
    int64_t shape[LACE_STORED_MAX_RANK];
    int64_t count;    /* of values; writing works it out */
    const void *data; /* aligned for its type */
} lace_stored_tensor;

typedef struct lace_safetensors {
    lace_buffer contents;
    json_t *header;
    lace_stored_tensor *tensors;
    int32_t count;
} lace_safetensors;

int64_t lace_stored_bytes(const lace_stored_tensor *tensor);

bool lace_safetensors_recognise(lace_span start);
/* Checks every tensor's type, shape and place. Free `file` whatever the result. */
lace_status lace_safetensors_read(const char *path, lace_safetensors *file);
/* The same for a file of which only `contents` is set. */
lace_status lace_safetensors_parse(lace_safetensors *file);
void lace_safetensors_free(lace_safetensors *file);
/* These give NULL for a name that the file lacks. */
const lace_stored_tensor *lace_safetensors_find(const lace_safetensors *file, const char *name);
const char *lace_safetensors_metadata(const lace_safetensors *file, const char *key);

/* `metadata` is an object of strings, or NULL. */
lace_status lace_safetensors_write(const char *path, const lace_stored_tensor *tensors,
                                   int32_t count, const json_t *metadata);

/* The same in pieces, for tensors whose rows are counted last. Begin with the shapes as large as
 * they could be, which sets room aside for the header; write the tensors' bytes in order; end with
 * the true shapes; then commit the writer. */
typedef struct lace_safetensors_stream {
    lace_writer *writer;
    const lace_stored_tensor *tensors;
    int32_t count;
    const json_t *metadata;
    int64_t header_bytes; /* start with 0 */
} lace_safetensors_stream;

lace_status lace_safetensors_begin(lace_safetensors_stream *stream);
lace_status lace_safetensors_end(lace_safetensors_stream *stream);

#endif
