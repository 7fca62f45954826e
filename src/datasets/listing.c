#include "datasets/listing.h"

#include "base/file.h"
#include "base/path.h"
#include "formats/containers/csv_records.h"
#include "formats/containers/safetensors.h"
#include "formats/registry.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

enum { DEEPEST_FOLDER = 256 };

typedef struct folder_walk {
    const lace_open_options *options;
    lace_listing *listing;
    lace_names *subfolders; /* if not NULL, these are listed and files are not */
} folder_walk;

/* The folders being listed, innermost first, by which a link back to one of them is known. */
typedef struct open_folder {
    const struct open_folder *above;
    int depth;
    dev_t device;
    ino_t inode;
} open_folder;

lace_status lace_listing_add(lace_listing *listing, const char *path, const lace_format *format,
                             bool sure) {
    LACE_RESERVE(listing->files, listing->capacity, listing->count + 1);
    char *copy = lace_copy_text(path, strlen(path));
    if (!copy) return LACE_ERROR_MEMORY;
    listing->files[listing->count++] = (lace_listed_file){copy, format, sure, LACE_NOT_TEXT};
    return LACE_OK;
}

void lace_listing_sweep(lace_listing *listing) {
    int64_t kept = 0;
    for (int64_t i = 0; i < listing->count; i++) {
        if (listing->files[i].format)
            listing->files[kept++] = listing->files[i];
        else
            lace_free(listing->files[i].path);
    }
    listing->count = kept;
}

void lace_listing_free(lace_listing *listing) {
    for (int64_t i = 0; i < listing->count; i++) lace_free(listing->files[i].path);
    lace_free(listing->files);
    *listing = (lace_listing){0};
}

static bool has_any_suffix(const char *path, const char *const *suffixes) {
    while (*suffixes && !lace_path_has_suffix(path, *suffixes)) suffixes++;
    return *suffixes != NULL;
}

/* Label files are read with the data that they belong to. */
static bool is_label_file(const char *path) {
    static const char *const label_files[] = {".label",     ".labels",       "label.npy",
                                              "labels.npy", "_lidarseg.bin", NULL};
    return has_any_suffix(path, label_files);
}

static bool is_notice(const char *path) {
    lace_span name = lace_span_of(lace_path_name(path)), stem;
    return lace_span_word(&name, ".", &stem) &&
           (lace_span_is(stem, "readme") || lace_span_is(stem, "license"));
}

/* A sentence may hold a number, so outside a table they count only if they are half of a line. */
static int32_t most_numbers(lace_span start, bool table) {
    enum { TELLING_LINES = 3 };
    const int64_t size = start.end - start.begin;
    if (size == 0 || memchr(start.begin, 0, (size_t)size)) return LACE_NOT_TEXT;
    lace_lines lines = lace_lines_of(start.begin, size);
    int32_t most = 0, count = 0;
    for (lace_span line, word; lace_lines_next(&lines, &line);) {
        const bool comment = lace_span_is_comment(line);
        int32_t numbers = 0, words = 0;
        for (; lace_span_word(&line, ",;|\"", &word); words++) numbers += lace_csv_is_number(word);
        if (table || 2 * numbers >= words) most = LACE_MAX(most, numbers);
        count += words > 0 && !comment;
    }
    const bool more_to_come = size == LACE_RECOGNITION_BYTES && count < TELLING_LINES;
    return most == 0 && more_to_come ? LACE_NOT_TEXT : most;
}

/* Only a file whose name leaves doubt is opened, so that a million images are listed quickly. */
static lace_status add_file(const folder_walk *walk, const char *path) {
    static const char *const doubtful[] = {".txt", ".csv", ".tsv", ".dat", ".safetensors", NULL};
    static const char *const tables[] = {".csv", ".tsv", NULL};
    const lace_format *format = lace_format_match(path, lace_span_of(""), walk->options);
    if (format && !has_any_suffix(path, doubtful))
        return lace_listing_add(walk->listing, path, format, true);
    if (is_notice(path)) return LACE_OK;
    lace_buffer contents = {0};
    /* A file that cannot be read is listed by its name, and fails when its turn comes. */
    const lace_status status = lace_format_peek(path, walk->options, &contents, &format);
    if (status == LACE_ERROR_MEMORY || status == LACE_ERROR_ARGUMENT) return status;
    const lace_span start = lace_buffer_span(&contents);
    const bool sure = lace_format_recognises(format, start);
    const bool model = !sure && lace_safetensors_recognise(start);
    const int32_t numbers = most_numbers(start, has_any_suffix(path, tables));
    lace_buffer_free(&contents);
    if (model) return LACE_OK;
    LACE_TRY(lace_listing_add(walk->listing, path, format, sure));
    if (!sure) walk->listing->files[walk->listing->count - 1].numbers = numbers;
    return LACE_OK;
}

static lace_status add_folder(const folder_walk *walk, const char *path, const open_folder *folder);

static lace_status add_entry(const folder_walk *walk, const char *path, const open_folder *above) {
    struct stat info;
    if (stat(path, &info) != 0) {
        const int error = errno;
        /* A broken link without a suffix may stand for a folder of data. */
        if (above && strchr(lace_path_name(path), '.') &&
            !lace_format_match(path, lace_span_of(""), walk->options))
            return LACE_OK;
        return LACE_FAIL(LACE_ERROR_IO, "%s: cannot open it: %s", path, strerror(error));
    }
    if (S_ISREG(info.st_mode) && !walk->subfolders && !is_label_file(path))
        return add_file(walk, path);
    if (!S_ISDIR(info.st_mode)) return LACE_OK;
    for (const open_folder *outer = above; outer; outer = outer->above)
        if (outer->device == info.st_dev && outer->inode == info.st_ino) return LACE_OK;
    const open_folder folder = {above, above ? above->depth + 1 : 0, info.st_dev, info.st_ino};
    if (folder.depth > DEEPEST_FOLDER)
        return LACE_FAIL(LACE_ERROR_DATA, "folders are nested more than %d deep at %s",
                         DEEPEST_FOLDER, path);
    if (walk->subfolders && above)
        LACE_TRY(lace_class_add(walk->subfolders, lace_span_of(path + walk->listing->root_length),
                                NULL));
    return add_folder(walk, path, &folder);
}

static bool is_packed_copy(const lace_names *names, const char *name) {
    const size_t plain = lace_path_plain_length(name);
    return name[plain] && lace_names_find(names, name, plain) >= 0;
}

/* The arrays beside a scene's coordinates are its colours, labels and the like. */
static bool is_part_of_scene(const lace_names *names, const char *name) {
    static const char scene[] = "coord.npy";
    return lace_path_has_suffix(name, ".npy") && !lace_path_has_suffix(name, scene) &&
           lace_names_find(names, scene, strlen(scene)) >= 0;
}

static lace_status add_folder(const folder_walk *walk, const char *path,
                              const open_folder *folder) {
    lace_names names = {0};
    lace_status status = lace_folder_list(path, &names);
    for (int32_t i = 0; i < names.count && status == LACE_OK; i++) {
        if (is_packed_copy(&names, names.items[i]) || is_part_of_scene(&names, names.items[i]))
            continue;
        char *entry = lace_path_join(path, names.items[i]);
        status = entry ? add_entry(walk, entry, folder) : LACE_ERROR_MEMORY;
        lace_free(entry);
    }
    lace_names_free(&names);
    return status;
}

static lace_status walk_from(const char *folder, const folder_walk *walk) {
    const size_t length = strlen(folder);
    walk->listing->root_length = length + (folder[length - 1] != '/');
    return add_entry(walk, folder, NULL);
}

lace_status lace_listing_subfolders(const char *folder, lace_names *subfolders) {
    return walk_from(folder,
                     &(folder_walk){&(lace_open_options){0}, &(lace_listing){0}, subfolders});
}

lace_status lace_listing_gather(const char *folder, const lace_open_options *options,
                                lace_listing *listing) {
    return walk_from(folder, &(folder_walk){options, listing});
}
