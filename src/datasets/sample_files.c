/* A source over files of one sample each. */
#include "datasets/folder.h"

#include "base/file.h"
#include "base/path.h"
#include "data/raw_cache.h"
#include "datasets/open.h"

#include <string.h>

typedef struct sample_files {
    lace_listing listing;
    int64_t *first_file; /* [samples + 1]: a sample has several only if they are its frames */
    int32_t *labels;     /* [samples] */
    lace_raw_cache *cache;
    /* Opening reads the first sample, and keeps it whatever its size: often it is the only one. */
    lace_raw first;
    lace_pool first_memory;
} sample_files;

static lace_status read_into_pool(const lace_listed_file *file, lace_pool *pool,
                                  lace_span *contents) {
    lace_buffer buffer = {0};
    LACE_TRY((file->format->textual ? lace_file_read_text : lace_file_read)(file->path, &buffer));
    char *copy = lace_pool_take(pool, buffer.size + 1, 1);
    if (copy) {
        memcpy(copy, lace_buffer_span(&buffer).begin, (size_t)buffer.size + 1);
        *contents = (lace_span){copy, copy + buffer.size};
    }
    lace_buffer_free(&buffer);
    return copy ? LACE_OK : LACE_ERROR_MEMORY;
}

/* A listing goes by names where it can, and many a .png is a JPEG. */
static const lace_format *true_format(const lace_listed_file *file, lace_span contents) {
    const lace_format *listed = file->format;
    const lace_span start = {contents.begin,
                             contents.begin +
                                 LACE_MIN(contents.end - contents.begin, LACE_RECOGNITION_BYTES)};
    if (!listed->recognise || listed->recognise(start)) return listed;
    const lace_format *found = lace_format_match("", start, &(lace_open_options){0});
    return found && found->parse && found->kind == listed->kind ? found : listed;
}

lace_status lace_sample_file_read(const lace_listed_file *file, lace_pool *scratch, lace_raw *raw) {
    lace_span contents = {0};
    LACE_TRY(read_into_pool(file, scratch, &contents));
    const lace_format *format = true_format(file, contents);
    *raw = (lace_raw){.kind = format->kind, .label = -1, .weight = 1};
    const lace_status status = format->parse(file->path, contents, scratch, raw);
    if (status == LACE_ERROR_DATA && contents.begin == contents.end)
        lace_error_set("the file is empty");
    LACE_TRY_IN(status, "%s", file->path);
    return LACE_OK;
}

/* `raw` holds the first frame. Each of the others passes through `spare`. */
static lace_status stack_frames(const lace_listed_file *files, int32_t count, lace_pool *scratch,
                                lace_pool *spare, lace_raw *raw) {
    lace_image *stack = &raw->image;
    const size_t bytes = (size_t)stack->height * (size_t)stack->width * (size_t)stack->channels;
    uint8_t *pixels = lace_pool_take(scratch, count, bytes);
    if (!pixels) return LACE_ERROR_MEMORY;
    memcpy(pixels, stack->pixels, bytes);
    for (int32_t i = 1; i < count; i++) {
        lace_pool_reset(spare);
        lace_raw next;
        LACE_TRY(lace_sample_file_read(&files[i], spare, &next));
        const lace_image *frame = &next.image;
        if (frame->height != stack->height || frame->width != stack->width ||
            frame->channels != stack->channels)
            return LACE_FAIL(
                LACE_ERROR_DATA,
                "%s: the frame is %d by %d with %d channels, but the first is %d by %d "
                "with %d",
                files[i].path, frame->width, frame->height, frame->channels, stack->width,
                stack->height, stack->channels);
        memcpy(pixels + (size_t)i * bytes, frame->pixels, bytes);
    }
    stack->frames = count;
    stack->pixels = pixels;
    return LACE_OK;
}

static lace_status read_sample(const sample_files *own, int64_t index, lace_pool *scratch,
                               lace_raw *raw) {
    const lace_listed_file *files = &own->listing.files[own->first_file[index]];
    const int32_t count = (int32_t)(own->first_file[index + 1] - own->first_file[index]);
    LACE_TRY(lace_sample_file_read(files, scratch, raw));
    raw->label = own->labels[index];
    if (count == 1) return LACE_OK;
    lace_pool spare = {0};
    const lace_status status = stack_frames(files, count, scratch, &spare, raw);
    lace_pool_free(&spare);
    return status;
}

static lace_status get(const lace_source *source, int64_t index, lace_pool *scratch,
                       lace_raw *raw) {
    const sample_files *own = source->own;
    const lace_raw *kept = lace_raw_cache_find(own->cache, index);
    if (kept || index == 0) {
        *raw = kept ? *kept : own->first;
        return LACE_OK;
    }
    LACE_TRY(read_sample(own, index, scratch, raw));
    return lace_raw_cache_offer(own->cache, index, raw);
}

static const char *file_of(const lace_source *source, int64_t index) {
    const sample_files *own = source->own;
    return own->listing.files[own->first_file[index]].path;
}

static void close_files(lace_source *source) {
    sample_files *own = source->own;
    lace_listing_free(&own->listing);
    lace_free(own->first_file);
    lace_free(own->labels);
    lace_raw_cache_free(own->cache);
    lace_pool_free(&own->first_memory);
    lace_free(own);
}

static bool share_folder(const char *a, const char *b) {
    const ptrdiff_t length = lace_path_name(a) - a;
    return lace_path_name(b) - b == length && memcmp(a, b, (size_t)length) == 0;
}

lace_status lace_sample_files_open(lace_listing *listing, const int32_t *labels, bool as_frames,
                                   lace_source *source) {
    sample_files *own = NULL;
    LACE_NEW(own, 1);
    own->listing = *listing;
    *listing = (lace_listing){0};
    source->own = own;
    source->get = get;
    source->file = file_of;
    source->close = close_files;

    const lace_listed_file *files = own->listing.files;
    LACE_NEW(own->first_file, own->listing.count + 1);
    LACE_NEW(own->labels, own->listing.count);
    for (int64_t i = 0; i < own->listing.count; i++) {
        if (as_frames && i > 0 && share_folder(files[i - 1].path, files[i].path)) continue;
        own->labels[source->count] = labels ? labels[i] : -1;
        own->first_file[source->count++] = i;
    }
    own->first_file[source->count] = own->listing.count;
    LACE_TRY(lace_raw_cache_create(source->count, &own->cache));

    LACE_TRY(read_sample(own, 0, &own->first_memory, &own->first));
    source->kind = own->first.kind;
    if (labels)
        source->labelling = LACE_LABEL_PER_SAMPLE;
    else if (lace_raw_kinds_agree(source->kind, LACE_RAW_CLOUD) && own->first.shape.labels)
        source->labelling = LACE_LABEL_PER_ROW;
    return LACE_OK;
}
