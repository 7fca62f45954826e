/* IDX, as MNIST is kept: two zero bytes, a type, a rank, big-endian sizes, then the values. */
#include "formats/format.h"

#include "base/file.h"
#include "base/path.h"
#include "formats/containers/scalar.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum {
    TYPE_AT = 2,
    RANK_AT = 3,
    WORD_BYTES = 4,
    UNSIGNED_BYTE = 0x08,
    LAST_TYPE = 0x0E,
    MOST_AXES = 4
};

/* By IDX's number, less that of unsigned bytes. One number has no type. */
static const lace_scalar_type types[] = {
    {LACE_SCALAR_UNSIGNED, 1, true}, {LACE_SCALAR_SIGNED, 1, true}, {0},
    {LACE_SCALAR_SIGNED, 2, true},   {LACE_SCALAR_SIGNED, 4, true}, {LACE_SCALAR_FLOAT, 4, true},
    {LACE_SCALAR_FLOAT, 8, true}};

typedef struct idx_array {
    lace_buffer contents;
    int rank;
    int32_t shape[MOST_AXES]; /* 1 beyond the rank */
    lace_column values;
} idx_array;

typedef struct idx_pair {
    idx_array images, labels;
} idx_pair;

static bool has_magic(lace_span start, int lowest_rank, int highest_rank) {
    const char *at = start.begin;
    return start.end - at >= WORD_BYTES && !at[0] && !at[1] && at[TYPE_AT] >= UNSIGNED_BYTE &&
           at[TYPE_AT] <= LAST_TYPE && at[RANK_AT] >= lowest_rank && at[RANK_AT] <= highest_rank;
}

static bool recognise(lace_span start) { return has_magic(start, 3, MOST_AXES); }

static lace_status read_header(idx_array *array, int lowest_rank, int highest_rank) {
    const uint8_t *bytes = (const uint8_t *)array->contents.data;
    if (!has_magic(lace_buffer_span(&array->contents), lowest_rank, highest_rank))
        return LACE_FAIL(LACE_ERROR_DATA, "it does not begin as a file of IDX %s does",
                         lowest_rank == 1 ? "labels" : "images");
    const lace_scalar_type type = types[bytes[TYPE_AT] - UNSIGNED_BYTE];
    if (type.bytes == 0)
        return LACE_FAIL(LACE_ERROR_DATA, "its values have the type 0x%02X, which IDX lacks",
                         bytes[TYPE_AT]);
    array->rank = bytes[RANK_AT];
    const int64_t held = array->contents.size - WORD_BYTES * (1 + array->rank);
    if (held < 0) return LACE_FAIL(LACE_ERROR_DATA, "it is cut short within its header");
    double promised = type.bytes;
    for (int axis = 0; axis < MOST_AXES; axis++) {
        int64_t size = axis < array->rank ? 0 : 1;
        for (int i = 0; axis < array->rank && i < WORD_BYTES; i++)
            size = size << 8 | bytes[WORD_BYTES * (1 + axis) + i];
        if (size > INT32_MAX || (size == 0 && axis > 0))
            return LACE_FAIL(LACE_ERROR_DATA, "its header gives axis %d the size %lld", axis,
                             (long long)size);
        array->shape[axis] = (int32_t)size;
        promised *= (double)size;
    }
    if (promised != (double)held)
        return LACE_FAIL(LACE_ERROR_DATA, "%sits header promises %.0f bytes, but it holds %lld",
                         promised > (double)held ? "it is cut short: " : "", promised,
                         (long long)held);
    array->values =
        (lace_column){array->contents.data + (array->contents.size - held), type.bytes, type};
    return LACE_OK;
}

static lace_status read_array(const char *path, int lowest_rank, int highest_rank,
                              idx_array *array) {
    LACE_TRY(lace_file_read(path, &array->contents));
    LACE_TRY_IN(read_header(array, lowest_rank, highest_rank), "%s", path);
    return LACE_OK;
}

/* Keeps the case of each letter. */
static bool replace_word(char *name, const char *word, const char *by) {
    char *at = strcasestr(name, word);
    for (int i = 0; at && by[i]; i++)
        at[i] = (char)(at[i] >= 'A' && at[i] <= 'Z' && by[i] >= 'a' ? by[i] - 'a' + 'A' : by[i]);
    return at != NULL;
}

/* train-images-idx3-ubyte has train-labels-idx1-ubyte, packed or not. Leaves `found` empty if
 * there is no such file. */
static lace_status find_labels(const char *path, lace_buffer *found) {
    static const char *const packings[] = {"", ".gz", ".xz", ".GZ", ".XZ"};
    const size_t length = lace_path_plain_length(path);
    for (int i = 0; i < LACE_COUNT_OF(packings); i++) {
        lace_buffer_print(found, "%.*s%s", (int)length, path, packings[i]);
        LACE_TRY(found->status);
        char *name = found->data + (lace_path_name(path) - path);
        bool renamed =
            replace_word(name, "images", "labels") || replace_word(name, "image", "label");
        renamed |= replace_word(name, "idx3", "idx1") || replace_word(name, "idx4", "idx1");
        if (renamed && lace_path_exists(found->data)) return LACE_OK;
        found->size = 0;
    }
    return LACE_OK;
}

static lace_status read_labels(const char *path, idx_array *labels, lace_source *source) {
    LACE_TRY(read_array(path, 1, 1, labels));
    if (labels->shape[0] != source->count)
        return LACE_FAIL(LACE_ERROR_DATA, "%s: it has %d labels for %lld images", path,
                         labels->shape[0], (long long)source->count);
    int64_t largest = -1;
    for (int64_t i = 0; i < source->count; i++) {
        const double label = lace_column_at(&labels->values, i);
        if (!(label >= -1 && label <= INT32_MAX) || label != floor(label))
            return LACE_FAIL(LACE_ERROR_DATA,
                             "%s: label %lld is %g, neither a class nor -1 for none", path,
                             (long long)i, label);
        largest = LACE_MAX(largest, (int64_t)label);
    }
    source->labelling = LACE_LABEL_PER_SAMPLE;
    return lace_source_number_classes(source, largest);
}

static bool holds_bytes(const idx_array *array) {
    return array->values.type.kind == LACE_SCALAR_UNSIGNED;
}

static lace_status take_as_floats(const lace_column *values, int64_t first, lace_pool *scratch,
                                  lace_image *image) {
    float *levels = NULL;
    LACE_TAKE(scratch, levels, lace_image_levels(image));
    for (int64_t i = 0; i < lace_image_levels(image); i++) {
        const double level = lace_column_at(values, first + i);
        if (!(fabs(level) <= FLT_MAX))
            return LACE_FAIL(LACE_ERROR_DATA, "row %lld has the level %g, which is not finite",
                             (long long)(i / image->channels / image->width), level);
        levels[i] = (float)level;
    }
    image->pixels = levels;
    image->type = LACE_LEVEL_FLOAT32;
    return LACE_OK;
}

static lace_status get(const lace_source *source, int64_t index, lace_pool *scratch,
                       lace_raw *raw) {
    const idx_pair *pair = source->own;
    const lace_column *labels = &pair->labels.values, *levels = &pair->images.values;
    const int32_t *shape = pair->images.shape;
    const int64_t first = index * shape[1] * shape[2] * shape[3];
    *raw = (lace_raw){LACE_RAW_IMAGE, labels->first ? (int32_t)lace_column_at(labels, index) : -1,
                      1, .image = {1, shape[1], shape[2], shape[3], levels->first + first}};
    if (holds_bytes(&pair->images)) return LACE_OK;
    LACE_TRY_IN(take_as_floats(levels, first, scratch, &raw->image), "%s: image %lld", source->path,
                (long long)index);
    return LACE_OK;
}

static void close_pair(lace_source *source) {
    idx_pair *pair = source->own;
    lace_buffer_free(&pair->images.contents);
    lace_buffer_free(&pair->labels.contents);
    lace_free(pair);
}

static lace_status open_pair(const char *path, const lace_open_options *options,
                             lace_source *source) {
    (void)options;
    idx_pair *pair = NULL;
    LACE_NEW(pair, 1);
    source->own = pair;
    source->get = get;
    source->close = close_pair;
    LACE_TRY(read_array(path, 3, MOST_AXES, &pair->images));
    if (pair->images.shape[3] > 4)
        return LACE_FAIL(LACE_ERROR_DATA, "%s: its last axis must be 1 to 4 channels, not %d", path,
                         pair->images.shape[3]);
    if (pair->images.shape[3] % 2 == 0 && !holds_bytes(&pair->images))
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED,
                         "%s: the last of its %d channels would be opacity, which must be in bytes",
                         path, pair->images.shape[3]);
    source->count = pair->images.shape[0];
    lace_buffer label_path = {0};
    lace_status status = find_labels(path, &label_path);
    if (status == LACE_OK && label_path.size > 0)
        status = read_labels(label_path.data, &pair->labels, source);
    lace_buffer_free(&label_path);
    return status;
}

static const char *const suffixes[] = {"idx3-ubyte", "idx4-ubyte", NULL};

const lace_format lace_format_idx = {.name = "idx",
                                     .kind = LACE_RAW_IMAGE,
                                     .suffixes = suffixes,
                                     .recognise = recognise,
                                     .open = open_pair};
