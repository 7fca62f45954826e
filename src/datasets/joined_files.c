/* A source over files of many samples each. */
#include "datasets/folder.h"

#include "datasets/open.h"

#include <string.h>

typedef struct joined_part {
    lace_source *source;
    int64_t first;
} joined_part;

typedef struct joined_files {
    joined_part *parts;
    int64_t count;
} joined_files;

static const joined_part *part_of(const joined_files *own, int64_t index) {
    int64_t low = 0, high = own->count;
    while (high - low > 1) {
        const int64_t middle = low + (high - low) / 2;
        if (own->parts[middle].first <= index)
            low = middle;
        else
            high = middle;
    }
    return &own->parts[low];
}

/* Labels of rows are numbers, which mean the same in every file, so they stay as they are. */
static lace_status get(const lace_source *source, int64_t index, lace_pool *scratch,
                       lace_raw *raw) {
    const joined_part *part = part_of(source->own, index);
    LACE_TRY(part->source->get(part->source, index - part->first, scratch, raw));
    if (part->source->labelling != LACE_LABEL_PER_SAMPLE || raw->label < 0) return LACE_OK;
    const char *name = part->source->classes.items[raw->label];
    raw->label = lace_names_find(&source->classes, name, strlen(name));
    return LACE_OK;
}

static void close_files(lace_source *source) {
    joined_files *own = source->own;
    for (int64_t i = 0; i < own->count; i++) lace_source_free(own->parts[i].source);
    lace_free(own->parts);
    lace_free(own);
}

static lace_status adopt(lace_source *whole, lace_source *part) {
    if (whole->count == 0) whole->labelling = part->labelling;
    if (part->count > 0 && part->labelling != whole->labelling)
        return LACE_FAIL(LACE_ERROR_DATA, "%s is not labelled in the way of the files before it",
                         part->path);
    for (int32_t c = 0; c < part->classes.count; c++)
        LACE_TRY(lace_class_add(&whole->classes, lace_span_of(part->classes.items[c]), NULL));
    if (!whole->tree) {
        whole->tree = part->tree;
        part->tree = NULL;
    }
    whole->weighted |= part->weighted;
    whole->count += part->count;
    return LACE_OK;
}

lace_status lace_joined_files_open(const lace_listing *listing, const lace_open_options *options,
                                   lace_source *source) {
    joined_files *own = NULL;
    LACE_NEW(own, 1);
    source->own = own;
    source->get = get;
    source->close = close_files;
    LACE_NEW(own->parts, listing->count);
    lace_open_options each = *options;
    each.run.format = source->format;
    for (int64_t i = 0; i < listing->count; i++) {
        joined_part *part = &own->parts[own->count++];
        part->first = source->count;
        LACE_TRY(lace_source_open(listing->files[i].path, &each, &part->source));
        LACE_TRY(adopt(source, part->source));
    }
    const bool same_classes = source->classes.count == own->parts[0].source->classes.count;
    return same_classes ? LACE_OK : lace_source_sort_classes(source, NULL, 0);
}
