#include "base/path.h"

#include "base/buffer.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

bool lace_path_exists(const char *path) {
    struct stat info;
    return stat(path, &info) == 0;
}

bool lace_path_is_folder(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

bool lace_path_same_file(const char *path, const char *other) {
    struct stat one, two;
    return path && other && stat(path, &one) == 0 && stat(other, &two) == 0 &&
           S_ISREG(one.st_mode) && one.st_dev == two.st_dev && one.st_ino == two.st_ino;
}

const char *lace_path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

size_t lace_path_plain_length(const char *path) {
    lace_span plain = lace_span_of(path);
    if (!lace_span_take_suffix(&plain, ".gz")) lace_span_take_suffix(&plain, ".xz");
    return plain.end - plain.begin;
}

bool lace_path_has_suffix(const char *path, const char *suffix) {
    return lace_span_take_suffix(&(lace_span){path, path + lace_path_plain_length(path)}, suffix);
}

char *lace_path_join(const char *folder, const char *name) {
    const bool parted = !*folder || folder[strlen(folder) - 1] == '/';
    lace_buffer path = {0};
    lace_buffer_print(&path, "%s%s%s", folder, parted ? "" : "/", name);
    if (path.status != LACE_OK) lace_buffer_free(&path);
    return path.data;
}

lace_status lace_folder_make(const char *path) {
    const size_t length = strlen(path);
    char *part = lace_copy_text(path, length);
    if (!part) return LACE_ERROR_MEMORY;
    int error = length ? 0 : ENOENT;
    for (size_t end = 1; end <= length && !error; end++) {
        if (end < length && path[end] != '/') continue;
        part[end] = '\0';
        if (mkdir(part, 0777) != 0) error = errno;
        if (error && lace_path_is_folder(part)) error = 0;
        part[end] = path[end];
    }
    lace_free(part);
    if (!error) return LACE_OK;
    return LACE_FAIL(LACE_ERROR_IO, "%s: cannot make the folder: %s", path, strerror(error));
}

lace_status lace_folder_lock(const char *path, int *lock) {
    *lock = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*lock < 0 || access(path, W_OK) != 0)
        return LACE_FAIL(LACE_ERROR_IO, "%s: cannot write: %s", path, strerror(errno));
    /* Some file systems have no locks, which is no reason to refuse. */
    if (flock(*lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return LACE_FAIL(LACE_ERROR_IO, "%s: another run is using this folder", path);
    return LACE_OK;
}

static int is_wanted(const struct dirent *entry) {
    static const char *const system_files[] = {"Thumbs.db",
                                               "desktop.ini",
                                               "__MACOSX",
                                               "lost+found",
                                               "@eaDir",
                                               "$RECYCLE.BIN",
                                               "System Volume Information"};
    for (int i = 0; i < LACE_COUNT_OF(system_files); i++)
        if (strcasecmp(entry->d_name, system_files[i]) == 0) return 0;
    return entry->d_name[0] != '.';
}

static int compare_bytes(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

lace_status lace_folder_list(const char *path, lace_names *names) {
    struct dirent **entries = NULL;
    const int count = scandir(path, &entries, is_wanted, compare_bytes);
    if (count < 0)
        return LACE_FAIL(LACE_ERROR_IO, "%s: cannot list the folder: %s", path, strerror(errno));
    lace_status status = LACE_OK;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (status == LACE_OK) status = lace_names_add(names, name, strlen(name), NULL);
        free(entries[i]);
    }
    free(entries);
    return status;
}
