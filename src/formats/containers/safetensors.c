#include "formats/containers/safetensors.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are used as they are stored");

enum { LENGTH_BYTES = 8, WIDEST_VALUE = 8 };
static const char METADATA[] = "__metadata__";

static int64_t dtype_bytes(const char *dtype) {
    static const struct {
        const char *name;
        int64_t bytes;
    } types[] = {{"F32", 4},  {"I32", 4}, {"F64", 8},  {"I64", 8},     {"F16", 2},
                 {"BF16", 2}, {"I16", 2}, {"U16", 2},  {"U32", 4},     {"U64", 8},
                 {"I8", 1},   {"U8", 1},  {"BOOL", 1}, {"F8_E4M3", 1}, {"F8_E5M2", 1}};
    for (int i = 0; dtype && i < LACE_COUNT_OF(types); i++)
        if (strcmp(dtype, types[i].name) == 0) return types[i].bytes;
    return 0;
}

static uint64_t header_length(const char *start) {
    uint64_t length = 0;
    memcpy(&length, start, sizeof length);
    return length;
}

bool lace_safetensors_recognise(lace_span start) {
    return start.end - start.begin > LENGTH_BYTES && start.begin[LENGTH_BYTES] == '{' &&
           header_length(start.begin) >= 2 && header_length(start.begin) <= INT32_MAX;
}

static lace_status read_shape(const json_t *shape, lace_stored_tensor *tensor) {
    if (!json_is_array(shape) || json_array_size(shape) > LACE_STORED_MAX_RANK)
        return LACE_FAIL(LACE_ERROR_DATA, "its shape must be a list of up to %d sizes",
                         LACE_STORED_MAX_RANK);
    tensor->rank = (int32_t)json_array_size(shape);
    tensor->count = 1;
    for (int32_t axis = 0; axis < tensor->rank; axis++) {
        const json_t *size = json_array_get(shape, (size_t)axis);
        tensor->shape[axis] = json_is_integer(size) ? json_integer_value(size) : -1;
        if (!lace_multiply(tensor->count, tensor->shape[axis], &tensor->count))
            return LACE_FAIL(LACE_ERROR_DATA, "its shape is impossible");
    }
    return LACE_OK;
}

static lace_status read_entry(json_t *entry, const lace_buffer *data, lace_stored_tensor *tensor) {
    json_t *shape = NULL;
    json_int_t begin = 0, end = 0;
    if (json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", &tensor->dtype, "shape", &shape,
                    "data_offsets", &begin, &end) != 0)
        return LACE_FAIL(LACE_ERROR_DATA, "its entry needs dtype, shape and data_offsets");
    const int64_t value_bytes = dtype_bytes(tensor->dtype);
    if (!value_bytes) return LACE_FAIL(LACE_ERROR_DATA, "unknown dtype \"%.20s\"", tensor->dtype);
    LACE_TRY(read_shape(shape, tensor));
    int64_t bytes = 0;
    if (begin < 0 || end < begin || !lace_multiply(tensor->count, value_bytes, &bytes) ||
        end - begin != bytes)
        return LACE_FAIL(LACE_ERROR_DATA, "bytes %lld to %lld do not hold its %lld values of %s",
                         (long long)begin, (long long)end, (long long)tensor->count, tensor->dtype);
    if (end > data->size)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "the file is cut short: the tensor ends at byte %lld of the data, which "
                         "has %lld",
                         (long long)end, (long long)data->size);
    tensor->data = data->data + begin;
    return LACE_OK;
}

/* The format lets a tensor start anywhere. If one is misaligned, all move to a padded copy. */
static lace_status align_tensors(lace_safetensors *file) {
    bool aligned = true;
    int64_t total = 0;
    for (int32_t i = 0; i < file->count; i++) {
        const int64_t value_bytes = dtype_bytes(file->tensors[i].dtype);
        aligned &= ((uintptr_t)file->tensors[i].data & (uintptr_t)(value_bytes - 1)) == 0;
        total += file->tensors[i].count * value_bytes;
        if (total > file->contents.size) return LACE_FAIL(LACE_ERROR_DATA, "its tensors overlap");
    }
    if (aligned) return LACE_OK;
    lace_buffer padded = {0};
    LACE_RESERVE(padded.data, padded.capacity, total + (int64_t)file->count * WIDEST_VALUE);
    for (lace_stored_tensor *tensor = file->tensors; tensor < file->tensors + file->count;
         tensor++) {
        const int64_t bytes = tensor->count * dtype_bytes(tensor->dtype);
        tensor->data = memcpy(padded.data + padded.size, tensor->data, (size_t)bytes);
        padded.size += lace_round_up(bytes, WIDEST_VALUE);
    }
    lace_buffer_free(&file->contents);
    file->contents = padded;
    return LACE_OK;
}

lace_status lace_safetensors_parse(lace_safetensors *file) {
    lace_buffer *contents = &file->contents;
    if (!lace_safetensors_recognise(lace_buffer_span(contents)))
        return LACE_FAIL(LACE_ERROR_DATA, "not a safetensors file: %s",
                         contents->size ? "it does not begin with a header" : "it is empty");
    const int64_t header_end = LENGTH_BYTES + (int64_t)header_length(contents->data);
    if (header_end > contents->size)
        return LACE_FAIL(LACE_ERROR_DATA,
                         "the file is cut short: its header needs %lld bytes, and it has %lld",
                         (long long)header_end, (long long)contents->size);
    LACE_TRY_IN(lace_json_parse(contents->data + LENGTH_BYTES, (size_t)header_end - LENGTH_BYTES,
                                &file->header),
                "header");
    /* Dropping the header aligns the data, whatever the header's length. */
    contents->size -= header_end;
    memmove(contents->data, contents->data + header_end, (size_t)contents->size + 1);

    LACE_NEW(file->tensors, (int64_t)json_object_size(file->header));
    const char *name = NULL;
    json_t *entry = NULL;
    json_object_foreach(file->header, name, entry) {
        if (strcmp(name, METADATA) == 0) continue;
        file->tensors[file->count].name = name;
        LACE_TRY_IN(read_entry(entry, contents, &file->tensors[file->count++]), "tensor \"%.80s\"",
                    name);
    }
    return align_tensors(file);
}

lace_status lace_safetensors_read(const char *path, lace_safetensors *file) {
    *file = (lace_safetensors){0};
    LACE_TRY(lace_file_read(path, &file->contents));
    LACE_TRY_IN(lace_safetensors_parse(file), "%s", path);
    return LACE_OK;
}

void lace_safetensors_free(lace_safetensors *file) {
    lace_buffer_free(&file->contents);
    json_decref(file->header);
    lace_free(file->tensors);
    *file = (lace_safetensors){0};
}

const lace_stored_tensor *lace_safetensors_find(const lace_safetensors *file, const char *name) {
    for (int32_t i = 0; i < file->count; i++)
        if (strcmp(file->tensors[i].name, name) == 0) return &file->tensors[i];
    return NULL;
}

const char *lace_safetensors_metadata(const lace_safetensors *file, const char *key) {
    return json_string_value(json_object_get(json_object_get(file->header, METADATA), key));
}

int64_t lace_stored_bytes(const lace_stored_tensor *tensor) {
    int64_t bytes = dtype_bytes(tensor->dtype);
    for (int32_t axis = 0; axis < tensor->rank; axis++) bytes *= tensor->shape[axis];
    return bytes;
}

static lace_status fill_header(json_t *header, const lace_stored_tensor *tensors, int32_t count,
                               const json_t *metadata) {
    if (metadata) LACE_TRY(lace_json_set(header, METADATA, json_deep_copy(metadata)));
    json_int_t begin = 0;
    for (const lace_stored_tensor *tensor = tensors; tensor < tensors + count; tensor++) {
        const json_int_t end = begin + lace_stored_bytes(tensor);
        json_t *entry = json_pack("{s:s, s:[], s:[II]}", "dtype", tensor->dtype, "shape",
                                  "data_offsets", begin, end);
        LACE_TRY(lace_json_set(header, tensor->name, entry));
        for (int32_t axis = 0; axis < tensor->rank; axis++)
            LACE_TRY(lace_json_append(json_object_get(entry, "shape"),
                                      json_integer(tensor->shape[axis])));
        begin = end;
    }
    return LACE_OK;
}

typedef void header_writer(lace_writer *writer, const void *bytes, size_t count);

static lace_status write_header(lace_safetensors_stream *stream, header_writer *write) {
    json_t *header = json_object();
    char *text = NULL;
    lace_buffer bytes = {0};
    lace_status status = fill_header(header, stream->tensors, stream->count, stream->metadata);
    if (status == LACE_OK) status = lace_json_text(header, false, &text);
    if (status == LACE_OK) {
        if (!stream->header_bytes)
            stream->header_bytes = lace_round_up((int64_t)strlen(text), WIDEST_VALUE);
        lace_buffer_append(&bytes, &stream->header_bytes, LENGTH_BYTES);
        lace_buffer_print(&bytes, "%-*s", (int)stream->header_bytes, text);
        status = bytes.status;
    }
    if (status == LACE_OK) write(stream->writer, bytes.data, (size_t)bytes.size);
    lace_buffer_free(&bytes);
    lace_free(text);
    json_decref(header);
    return status;
}

lace_status lace_safetensors_begin(lace_safetensors_stream *stream) {
    return write_header(stream, lace_writer_write);
}

lace_status lace_safetensors_end(lace_safetensors_stream *stream) {
    return write_header(stream, lace_writer_rewrite_start);
}

lace_status lace_safetensors_write(const char *path, const lace_stored_tensor *tensors,
                                   int32_t count, const json_t *metadata) {
    lace_safetensors_stream stream = {.tensors = tensors, .count = count, .metadata = metadata};
    LACE_TRY(lace_writer_open(path, &stream.writer));
    const lace_status status = lace_safetensors_begin(&stream);
    if (status != LACE_OK) return lace_writer_abandon(stream.writer), status;
    for (int32_t i = 0; i < count; i++)
        lace_writer_write(stream.writer, tensors[i].data, (size_t)lace_stored_bytes(&tensors[i]));
    return lace_writer_commit(stream.writer);
}
