#include "commands/guard.h"

#include "base/path.h"
#include "formats/containers/safetensors.h"
#include "formats/tmva/tmva.h"

#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct lace_guarded_file {
    dev_t device;
    ino_t inode;
    const char *role;
} guarded_file;

static const char READ[] = "is being read", IN_FOLDER[] = "lies in a folder that is being read",
                  LABELS[] = "holds the labels of the data being read";

static int compare(const void *first, const void *second) {
    const guarded_file *a = first, *b = second;
    if (a->inode != b->inode) return a->inode < b->inode ? -1 : 1;
    return (a->device > b->device) - (a->device < b->device);
}

/* Adds a file, or all those in a folder, through any links. */
static lace_status add(lace_guard *guard, const char *path, const char *role) {
    FTS *walk = path ? fts_open((char *[]){(char *)path, NULL}, FTS_LOGICAL, NULL) : NULL;
    lace_status status = LACE_OK;
    for (const FTSENT *entry; walk && status == LACE_OK && (entry = fts_read(walk));) {
        if (entry->fts_info != FTS_F) continue;
        status =
            lace_reserve(&guard->files, &guard->capacity, guard->count + 1, sizeof(guarded_file));
        if (status == LACE_OK)
            guard->files[guard->count++] =
                (guarded_file){entry->fts_statp->st_dev, entry->fts_statp->st_ino,
                               entry->fts_level > 0 && role == READ ? IN_FOLDER : role};
    }
    if (walk) fts_close(walk);
    return status;
}

/* Whether the name is like scan.label, labels.npy, segment.npy or MNIST's. A .label of another
 * stem, or labels.csv, is taken for an earlier prediction. */
static bool names_labels(const char *name, const char *data_name) {
    static const char *const results[] = {".csv", ".safetensors", ".ply",  ".las",
                                          ".laz", ".png",         ".json", ".xml"};
    if (lace_path_has_suffix(name, ".label"))
        return !strncmp(name, data_name, lace_path_plain_length(name) - strlen("label"));
    for (int i = 0; i < LACE_COUNT_OF(results); i++)
        if (lace_path_has_suffix(name, results[i])) return false;
    return strcasestr(name, "label") || strcasestr(name, "seg");
}

static lace_status add_labels_in(lace_guard *guard, const char *folder, const char *data_name) {
    lace_names names = {0};
    lace_status status = LACE_OK;
    (void)lace_folder_list(folder, &names); /* there may be no such folder */
    for (int32_t i = 0; i < names.count && status == LACE_OK; i++) {
        if (!names_labels(names.items[i], data_name)) continue;
        char *path = lace_path_join(folder, names.items[i]);
        status = !path                       ? LACE_ERROR_MEMORY
                 : lace_path_is_folder(path) ? LACE_OK
                                             : add(guard, path, LABELS);
        lace_free(path);
    }
    lace_names_free(&names);
    return status;
}

/* Labels lie beside their data, or in a folder "labels" beside the data's folder. */
static lace_status add_data(lace_guard *guard, const char *path) {
    static const char *const places[] = {".", "../labels"};
    LACE_TRY(add(guard, path, READ));
    const bool folder = lace_path_is_folder(path);
    const char *name = folder ? strchr(path, '\0') : lace_path_name(path);
    lace_status status = LACE_OK;
    for (int i = folder; i < LACE_COUNT_OF(places) && status == LACE_OK; i++) {
        lace_buffer place = {0};
        lace_buffer_print(&place, "%.*s%s%s", (int)(name - path), path, folder ? "/" : "",
                          places[i]);
        status = place.status != LACE_OK ? place.status
                 : folder                ? add(guard, place.data, LABELS)
                                         : add_labels_in(guard, place.data, name);
        lace_buffer_free(&place);
    }
    return status;
}

static lace_status list_files(lace_guard *guard) {
    LACE_RESERVE(guard->files, guard->capacity, 1);
    for (int i = 0; i < LACE_COUNT_OF(guard->data); i++)
        if (guard->data[i]) LACE_TRY(add_data(guard, guard->data[i]));
    /* A folder may share its name with a recipe. */
    for (int i = 0; i < LACE_COUNT_OF(guard->others); i++)
        if (guard->others[i] && !lace_path_is_folder(guard->others[i]))
            LACE_TRY(add(guard, guard->others[i], READ));
    qsort(guard->files, guard->count, sizeof *guard->files, compare);
    return LACE_OK;
}

static lace_status refuse(const char *path, const char *reason) {
    return LACE_FAIL(LACE_ERROR_ARGUMENT,
                     "%s: %s; choose another name, or give --overwrite to replace it", path,
                     reason);
}

static lace_status guard_inputs(lace_guard *guard, const char *path, const struct stat *info) {
    if (!guard->files) LACE_TRY(list_files(guard));
    const guarded_file wanted = {info->st_dev, info->st_ino};
    const guarded_file *found =
        bsearch(&wanted, guard->files, guard->count, sizeof wanted, compare);
    return found ? refuse(path, found->role) : LACE_OK;
}

/* Of safetensors files, only predictions can be made again at no cost. */
static const char *precious_contents(lace_span start) {
    if (lace_tmva_recognise(start)) return "holds a trained model";
    if (!lace_safetensors_recognise(start) || lace_span_contains(start, "\"output\":")) return NULL;
    return lace_span_contains(start, "\"coords\":") ? "holds a batch" : "holds a trained model";
}

lace_status lace_guard_output(lace_guard *guard, const char *path) {
    struct stat info;
    if (guard->overwrite || !path || stat(path, &info) != 0 || !S_ISREG(info.st_mode))
        return LACE_OK;
    LACE_TRY(guard_inputs(guard, path, &info));
    lace_buffer start = {0};
    const lace_status status = lace_file_peek(path, &start);
    const char *reason = status != LACE_OK ? "cannot be read, and may hold a model"
                                           : precious_contents(lace_buffer_span(&start));
    lace_buffer_free(&start);
    return reason ? refuse(path, reason) : LACE_OK;
}

void lace_guard_free(lace_guard *guard) { lace_free(guard->files); }
