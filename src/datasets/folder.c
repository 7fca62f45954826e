/* What the layout of a folder means: the halves of a data set, and classes. */
#include "datasets/folder.h"

#include "base/path.h"
#include "data/batcher.h"
#include "data/tree.h"
#include "datasets/sifting.h"
#include "formats/clouds/cloud_reader.h"
#include "formats/registry.h"

#include <stdlib.h>
#include <string.h>

typedef enum data_half { NO_HALF, TRAINING, TESTING, VALIDATION, HALVES } data_half;

/* Where in a path its half is named: the depth of a folder, or one of these. */
enum { NOWHERE = -3, IN_FILE_NAME = -2, IN_LAST_FOLDER = -1 };

typedef struct folder_layout {
    lace_listing listing;
    const lace_open_options *options;
    int half_place;
    bool as_frames;
} folder_layout;

static const char *relative_path(const folder_layout *layout, int64_t file) {
    return layout->listing.files[file].path + layout->listing.root_length;
}

/* An empty span if the path has no such folder. */
static lace_span folder_at(const char *path, int place) {
    lace_span folder = {path, path};
    int depth = 0;
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(path, '/'), depth++) {
        if (depth == place || place == IN_LAST_FOLDER) folder = (lace_span){path, slash};
        path = slash + 1;
    }
    return folder;
}

static data_half half_called(lace_span word) {
    static const char *const words[HALVES][4] = {[TRAINING] = {"train", "training"},
                                                 [TESTING] = {"test", "testing"},
                                                 [VALIDATION] = {"val", "valid", "validation"}};
    for (int half = TRAINING; half < HALVES; half++)
        for (const char *const *name = words[half]; *name; name++)
            if (lace_span_is(word, *name)) return half;
    return NO_HALF;
}

static data_half half_in_file_name(const char *path) {
    lace_span rest = lace_span_of(lace_path_name(path)), word;
    if (lace_path_has_suffix(path, ".tra") || lace_span_starts_with(rest, "data_batch"))
        return TRAINING;
    if (lace_path_has_suffix(path, ".tes") || lace_span_starts_with(rest, "t10k")) return TESTING;
    while (lace_span_word(&rest, "-_.0123456789", &word))
        if (half_called(word) != NO_HALF) return half_called(word);
    return NO_HALF;
}

static data_half half_of(const char *path, int place) {
    return place == IN_FILE_NAME ? half_in_file_name(path) : half_called(folder_at(path, place));
}

/* A class may be called "train" too, so a place names halves only if it does so for every file,
 * or `loosely` has both halves and most of the files. Gives the half to read, or NO_HALF. */
static data_half choose_half(const folder_layout *layout, int place, bool loosely) {
    int64_t counts[HALVES] = {0};
    for (int64_t i = 0; i < layout->listing.count; i++)
        counts[half_of(relative_path(layout, i), place)]++;
    const data_half held_out = counts[TESTING] > 0 ? TESTING : VALIDATION;
    const bool both = counts[TRAINING] > 0 && counts[held_out] > 0;
    if (counts[NO_HALF] > (both && loosely ? layout->listing.count * 2 / 3 : 0)) return NO_HALF;
    return (both ? layout->options->training : counts[TRAINING] > 0) ? TRAINING : held_out;
}

static data_half find_halves(folder_layout *layout) {
    /* Outer folders first: in train/train/1.png the inner one is a class. */
    const int places[] = {0, 1, 2, 3,
                          layout->listing.files[0].format->open ? IN_FILE_NAME : IN_LAST_FOLDER};
    for (int loosely = 0; loosely < 2; loosely++)
        for (int i = 0; i < LACE_COUNT_OF(places); i++) {
            layout->half_place = places[i];
            const data_half wanted = choose_half(layout, places[i], loosely);
            if (wanted != NO_HALF) return wanted;
        }
    layout->half_place = NOWHERE;
    return NO_HALF;
}

static lace_status keep_half(folder_layout *layout) {
    lace_listing *listing = &layout->listing;
    const data_half wanted = find_halves(layout);
    if (wanted == NO_HALF || layout->options->whole) return LACE_OK;
    const char *spare = NULL;
    long long spares = 0;
    for (int64_t i = 0; i < listing->count; i++) {
        const data_half half = half_of(relative_path(layout, i), layout->half_place);
        if (half == NO_HALF)
            return LACE_FAIL(LACE_ERROR_DATA,
                             "%s is in neither the training nor the test half: move it, or give "
                             "the half's own folder or file",
                             listing->files[i].path);
        if (half == VALIDATION && wanted == TESTING && spares++ == 0)
            spare = listing->files[i].path;
        if (half != wanted) listing->files[i].format = NULL;
    }
    if (spare)
        lace_warn(&layout->options->warnings,
                  "the test half is read, and not the %lld validation file(s), such as %s", spares,
                  spare);
    lace_listing_sweep(listing);
    return LACE_OK;
}

/* The folders that lead to a sample, without the one that names its half. A file outside the
 * halves has none. */
static lace_status class_name(const folder_layout *layout, int64_t file, lace_buffer *name) {
    const char *path = relative_path(layout, file);
    const lace_span half = folder_at(path, layout->half_place);
    const char *end =
        layout->as_frames ? folder_at(path, IN_LAST_FOLDER).begin : lace_path_name(path);
    name->size = 0;
    if (layout->half_place != NOWHERE && half_of(path, layout->half_place) == NO_HALF)
        return LACE_OK;
    for (const char *slash = NULL; path < end; path = slash + 1) {
        slash = strchr(path, '/');
        if (slash == half.end) continue;
        if (name->size > 0) lace_buffer_append(name, "/", 1);
        lace_buffer_append(name, path, (size_t)(slash - path));
    }
    return name->status;
}

/* The folders are classes if most of the files are in them. */
static lace_status find_classes(const folder_layout *layout, lace_buffer *name, bool *classified) {
    const lace_listing *listing = &layout->listing;
    const char *loose = NULL;
    long long outside = 0;
    for (int64_t i = 0; i < listing->count; i++) {
        LACE_TRY(class_name(layout, i, name));
        if (name->size == 0 && outside++ == 0) loose = listing->files[i].path;
    }
    *classified = 2 * outside <= listing->count;
    if (!*classified || !loose || layout->options->whole) return LACE_OK;
    return LACE_FAIL(
        LACE_ERROR_DATA,
        "%s is outside the class folders (%lld such file(s)): move it into one, or away", loose,
        outside);
}

static lace_status label_by_folder(const folder_layout *layout, lace_buffer *name, int32_t *labels,
                                   lace_source *source) {
    bool nested = false;
    for (int64_t i = 0; i < layout->listing.count; i++) {
        LACE_TRY(class_name(layout, i, name));
        labels[i] = -1;
        if (name->size == 0) continue;
        LACE_TRY_IN(lace_class_add(&source->classes, lace_buffer_span(name), &labels[i]), "%s",
                    source->path);
        nested |= strchr(source->classes.items[labels[i]], '/') != NULL;
    }
    LACE_TRY(lace_source_sort_classes(source, labels, layout->listing.count));
    return nested ? lace_tree_of_paths(&source->classes, &source->tree) : LACE_OK;
}

/* The folders of scans, labelled by point or not at all, are drives or rooms and not classes. */
static lace_status holds_scans(const folder_layout *layout, bool *scans) {
    const lace_listed_file *file = &layout->listing.files[0];
    if (!lace_raw_kinds_agree(file->format->kind, LACE_RAW_CLOUD)) return LACE_OK;
    const lace_span folder = folder_at(relative_path(layout, 0), IN_LAST_FOLDER);
    *scans = lace_span_is(folder, "velodyne") || lace_span_is(folder, "LIDAR_TOP");
    if (*scans || folder.begin == folder.end) return LACE_OK;
    lace_pool scratch = {0};
    lace_raw raw = {0};
    const lace_status status =
        lace_sample_file_glance(file->path, file->format, layout->options, &scratch, &raw);
    *scans = status == LACE_OK && raw.kind == LACE_RAW_CLOUD && raw.shape.labels;
    lace_pool_free(&scratch);
    return status;
}

static lace_status open_samples(folder_layout *layout, lace_buffer *name, lace_source *source) {
    bool scans = false, classified = false;
    LACE_TRY(holds_scans(layout, &scans));
    if (!scans) LACE_TRY(find_classes(layout, name, &classified));
    if (!classified)
        return lace_sample_files_open(&layout->listing, NULL, layout->as_frames, layout->options,
                                      source);
    int32_t *labels = NULL;
    LACE_NEW(labels, layout->listing.count);
    lace_status status = label_by_folder(layout, name, labels, source);
    if (status == LACE_OK)
        status = lace_sample_files_open(&layout->listing, labels, layout->as_frames,
                                        layout->options, source);
    lace_free(labels);
    return status;
}

static int compare_numbered(const void *a, const void *b) {
    return strverscmp(((const lace_listed_file *)a)->path, ((const lace_listed_file *)b)->path);
}

/* Each file must take the options, but an encoding is for those that are text. */
static lace_status check_options(const lace_listing *listing, lace_open_options options) {
    for (int64_t i = 0; i < listing->count; i++)
        if (listing->files[i].format->takes & LACE_TAKES_ENCODING) options.run.encoding = NULL;
    for (int64_t i = 0; i < listing->count; i++)
        LACE_TRY(
            lace_format_check_options(listing->files[i].path, listing->files[i].format, &options));
    return LACE_OK;
}

static lace_status open_listed(folder_layout *layout, const lace_open_options *options,
                               lace_source *source) {
    lace_listing *listing = &layout->listing;
    LACE_TRY(keep_half(layout));
    LACE_TRY(check_options(listing, *options));
    const lace_format *format = listing->files[0].format;
    source->format = format->name;
    source->kind = format->kind;
    if (format->open) return lace_joined_files_open(listing, options, source);

    const lace_encoder_type *encoder = lace_encoder_named(options->input);
    layout->as_frames =
        format->kind == LACE_RAW_IMAGE && encoder && strcmp(encoder->name, "frames") == 0;
    if (layout->as_frames)
        qsort(listing->files, (size_t)listing->count, sizeof *listing->files, compare_numbered);
    lace_buffer name = {0};
    const lace_status status = open_samples(layout, &name, source);
    lace_buffer_free(&name);
    return status;
}

lace_status lace_folder_open(const lace_format *forced, const lace_open_options *options,
                             lace_source *source) {
    folder_layout layout = {.options = options};
    lace_status status = lace_listing_gather(source->path, options, &layout.listing);
    if (status == LACE_OK)
        status = lace_listing_sift(source->path, forced, options, &layout.listing);
    if (status == LACE_OK) status = open_listed(&layout, options, source);
    lace_listing_free(&layout.listing);
    return status;
}
