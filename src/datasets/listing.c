#include "datasets/listing.h"

#include "base/file.h"
#include "base/path.h"
#include "formats/registry.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

enum { DEEPEST_FOLDER = 256, MOST_FORMATS = 64 };

typedef struct folder_walk {
    const lace_open_options *options;
    const lace_format *fallback; /* for files of no known format, or NULL */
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
    listing->files[listing->count++] = (lace_listed_file){copy, format, sure};
    return LACE_OK;
}

void lace_listing_sweep(lace_listing *listing, const lace_warnings *warnings, const char *reason) {
    int64_t kept = 0, left_out = 0;
    for (int64_t i = 0; i < listing->count; i++) left_out += !listing->files[i].format;
    for (int64_t i = 0; i < listing->count; i++) {
        const lace_listed_file file = listing->files[i];
        if (file.format) {
            listing->files[kept++] = file;
            continue;
        }
        if (reason && i == kept && left_out == 1)
            lace_warn(warnings, "%s is left out: %s", file.path, reason);
        else if (reason && i == kept)
            lace_warn(warnings, "%lld files, such as %s, are left out: %s", (long long)left_out,
                      file.path, reason);
        lace_free(file.path);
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
static bool is_never_data(const char *path) {
    static const char *const label_files[] = {".label",     ".labels",       "label.npy",
                                              "labels.npy", "_lidarseg.bin", NULL};
    const lace_span name = lace_span_of(lace_path_name(path));
    return has_any_suffix(path, label_files) || lace_span_starts_with(name, "readme.") ||
           lace_span_starts_with(name, "license.");
}

/* Only a file whose name leaves doubt is opened, so that a million images are listed quickly. */
static lace_status add_file(const folder_walk *walk, const char *path) {
    static const char *const doubtful[] = {".txt", ".csv", ".tsv", ".dat", ".safetensors", NULL};
    const lace_format *format = lace_format_match(path, lace_span_of(""), walk->options);
    if (format && !has_any_suffix(path, doubtful))
        return lace_listing_add(walk->listing, path, format, true);
    lace_buffer contents = {0};
    const lace_status status = lace_file_peek(path, &contents);
    if (status == LACE_ERROR_MEMORY) return status;
    const lace_span start = lace_buffer_span(&contents);
    format = lace_format_match(path, start, walk->options);
    const bool sure = format && format->recognise && format->recognise(start);
    lace_buffer_free(&contents);
    return lace_listing_add(walk->listing, path, format ? format : walk->fallback, sure);
}

static lace_status add_folder(const folder_walk *walk, const char *path, const open_folder *folder);

static lace_status add_entry(const folder_walk *walk, const char *path, const open_folder *above) {
    struct stat info;
    if (stat(path, &info) != 0) {
        const int error = errno;
        if (above && !lace_format_match(path, lace_span_of(""), walk->options)) {
            lace_warn(&walk->options->warnings, "%s is left out: %s", path, strerror(error));
            return LACE_OK;
        }
        return LACE_FAIL(LACE_ERROR_IO, "%s: cannot open it: %s", path, strerror(error));
    }
    if (S_ISREG(info.st_mode) && !walk->subfolders && !is_never_data(path))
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
                     &(folder_walk){&(lace_open_options){0}, NULL, &(lace_listing){0}, subfolders});
}

/* A file of the format that most files have, favouring sure files and, above all, the kind that
 * the network reads; a sure one if there is any. NULL if no file has a format. */
static const lace_listed_file *find_typical(const lace_listing *listing,
                                            const lace_open_options *options) {
    const double sure_weight = 4, wanted_weight = 1e9;
    struct {
        const lace_listed_file *file;
        double votes;
    } tallies[MOST_FORMATS] = {0};
    int best = 0;
    for (int64_t i = 0; i < listing->count; i++) {
        const lace_listed_file *file = &listing->files[i];
        if (!file->format) continue;
        int t = 0;
        while (tallies[t].file && tallies[t].file->format != file->format) t++;
        if (!tallies[t].file || (file->sure && !tallies[t].file->sure)) tallies[t].file = file;
        const bool favoured = file->sure && lace_format_is_wanted(file->format, options);
        tallies[t].votes += favoured ? wanted_weight : file->sure ? sure_weight : 1;
        if (tallies[t].votes > tallies[best].votes) best = t;
    }
    return tallies[best].file;
}

static bool belongs_with(const lace_listed_file *file, const lace_listed_file *typical) {
    if (file->format == typical->format) return file->sure || !typical->sure;
    return file->format && file->sure && file->format->parse && typical->format->parse &&
           lace_raw_kinds_agree(file->format->kind, typical->format->kind);
}

static const char *extension(const char *path) {
    const char *dot = strrchr(lace_path_name(path), '.');
    return dot ? dot : "";
}

static bool is_named_like(const char *path, const lace_listed_file *typical) {
    static const char *const unread_pictures[] = {".bmp", ".gif", ".tif",  ".tiff", ".webp",
                                                  ".ppm", ".pgm", ".heic", ".avif", NULL};
    if (typical->format->kind == LACE_RAW_IMAGE && has_any_suffix(path, unread_pictures))
        return true;
    return strcmp(extension(path), extension(typical->path)) == 0;
}

/* Strays go quietly, unless one is named like the data: then it may have been meant as a sample. */
static void keep_those_like(lace_listing *listing, lace_listed_file typical,
                            const lace_warnings *warnings) {
    for (int64_t i = 0; i < listing->count; i++) {
        lace_listed_file *file = &listing->files[i];
        file->sure = belongs_with(file, &typical);
        const bool alike = typical.format->parse && is_named_like(file->path, &typical);
        if (!file->sure) file->format = alike ? typical.format : NULL;
    }
    lace_listing_sweep(listing, warnings, NULL);
    for (int64_t i = 0; i < listing->count; i++)
        if (!listing->files[i].sure) listing->files[i].format = NULL;
    lace_listing_sweep(listing, warnings, "not in the format of the other files");
}

lace_status lace_listing_gather(const char *folder, const lace_format *forced,
                                const lace_open_options *options, lace_listing *listing) {
    LACE_TRY(walk_from(folder, &(folder_walk){options, forced, listing}));
    const lace_listed_file *typical = find_typical(listing, options);
    if (!typical && listing->count > 0) {
        /* Such as an archive that is still to be unpacked: its own message says so. */
        const lace_format *none = NULL;
        LACE_TRY_IN(lace_format_find(listing->files[0].path, NULL, &none), "%s holds no data files",
                    folder);
    }
    if (!typical) return LACE_FAIL(LACE_ERROR_DATA, "%s holds no data files", folder);
    keep_those_like(listing, *typical, &options->warnings);
    for (int64_t i = 0; forced && i < listing->count; i++) listing->files[i].format = forced;
    return LACE_OK;
}
