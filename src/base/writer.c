/* Writing a file beside its place, and renaming it once all of it is on the disk. */
#include "base/file.h"

#include "base/path.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct lace_writer {
    char *name, *path; /* as the caller gave it, and past any link */
    lace_buffer draft; /* its name; empty for a device or pipe, which cannot be replaced */
    FILE *file;
    int error;
};

static lace_status system_error(const char *path, int error) {
    return LACE_FAIL(LACE_ERROR_IO, "%s: cannot write: %s", path, strerror(error));
}

static lace_status start(lace_writer *writer, const char *path) {
    static atomic_uint drafts;
    struct stat info;
    const bool exists = stat(path, &info) == 0, special = exists && !S_ISREG(info.st_mode);
    const mode_t permissions = exists ? info.st_mode & ACCESSPERMS : 0;
    /* Write through a symbolic link instead of replacing it. */
    const bool link = !special && lstat(path, &info) == 0 && S_ISLNK(info.st_mode);
    writer->path = link ? realpath(path, NULL) : NULL;
    if (!writer->path) writer->path = lace_copy_text(path, strlen(path));
    writer->name = lace_copy_text(path, strlen(path));
    if (!writer->path || !writer->name) return LACE_ERROR_MEMORY;
    if (!special) {
        const char *name = lace_path_name(writer->path);
        lace_buffer_print(&writer->draft, "%.*s.%.*s.%ld-%u.part", (int)(name - writer->path),
                          writer->path, LACE_DRAFT_NAME_BYTES, name, (long)getpid(),
                          atomic_fetch_add(&drafts, 1));
        LACE_TRY(writer->draft.status);
    }
    writer->file = fopen(special ? path : writer->draft.data, "wbe");
    if (!writer->file) return system_error(path, errno);
    /* A private file stays private. Some file systems cannot, which is no failure. */
    if (exists && !special) (void)fchmod(fileno(writer->file), permissions);
    return LACE_OK;
}

lace_status lace_writer_open(const char *path, lace_writer **writer) {
    LACE_NEW(*writer, 1);
    const lace_status status = start(*writer, path);
    if (status != LACE_OK) {
        lace_writer_abandon(*writer);
        *writer = NULL;
    }
    return status;
}

void lace_writer_write(lace_writer *writer, const void *bytes, size_t count) {
    if (!writer->error && count && fwrite(bytes, 1, count, writer->file) != count)
        writer->error = errno;
}

void lace_writer_rewrite_start(lace_writer *writer, const void *bytes, size_t count) {
    if (!writer->error && fseek(writer->file, 0, SEEK_SET) != 0) writer->error = errno;
    lace_writer_write(writer, bytes, count);
    if (!writer->error && fseek(writer->file, 0, SEEK_END) != 0) writer->error = errno;
}

/* Makes the rename last through a power cut. Some file systems cannot, which is no failure. */
static void sync_folder(char *path) {
    path[lace_path_name(path) - path] = '\0';
    const int folder = open(*path ? path : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) return;
    fsync(folder);
    close(folder);
}

lace_status lace_writer_commit(lace_writer *writer) {
    char *draft = writer->draft.data;
    int error = writer->error;
    if (!error && fflush(writer->file) != 0) error = errno;
    if (!error && draft && fsync(fileno(writer->file)) != 0) error = errno;
    if (fclose(writer->file) != 0 && !error) error = errno;
    writer->file = NULL;
    if (!error && draft && rename(draft, writer->path) != 0) error = errno;
    if (!error && draft) {
        sync_folder(draft);
        lace_buffer_free(&writer->draft);
    }
    const lace_status status = error ? system_error(writer->name, error) : LACE_OK;
    lace_writer_abandon(writer);
    return status;
}

void lace_writer_abandon(lace_writer *writer) {
    if (!writer) return;
    if (writer->file) (void)fclose(writer->file);
    if (writer->draft.data && writer->draft.size) unlink(writer->draft.data);
    lace_buffer_free(&writer->draft);
    lace_free(writer->name);
    lace_free(writer->path);
    lace_free(writer);
}

void lace_drafts_remove(const char *folder, const lace_names *names) {
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        lace_span name = lace_span_of(entry->d_name);
        if (!lace_span_take_suffix(&name, ".part") || !lace_span_take(&name, ".")) continue;
        const char *end = memrchr(name.begin, '.', (size_t)(name.end - name.begin));
        if (end && lace_names_find(names, name.begin, (size_t)(end - name.begin)) >= 0)
            unlinkat(dirfd(listing), entry->d_name, 0);
    }
    if (listing) closedir(listing);
}

lace_status lace_file_write(const char *path, const void *bytes, size_t count) {
    lace_writer *writer = NULL;
    LACE_TRY(lace_writer_open(path, &writer));
    lace_writer_write(writer, bytes, count);
    return lace_writer_commit(writer);
}
