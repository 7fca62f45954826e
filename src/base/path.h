/* File names and folders. */
#ifndef LACE_BASE_PATH_H
#define LACE_BASE_PATH_H

#include "base/names.h"

bool lace_path_exists(const char *path);
bool lace_path_is_folder(const char *path);
/* Whether both are one regular file. Either may be NULL. */
bool lace_path_same_file(const char *path, const char *other);
/* The part after the last slash. */
const char *lace_path_name(const char *path);
/* The length of `path` without a final ".gz" or ".xz". */
size_t lace_path_plain_length(const char *path);
/* Whether the name ends in `suffix`, in any case, before any ".gz" or ".xz". */
bool lace_path_has_suffix(const char *path, const char *suffix);
/* "<folder>/<name>", to release with lace_free; NULL if memory ran out. */
char *lace_path_join(const char *folder, const char *name);
/* Makes a folder and those above it. */
lace_status lace_folder_make(const char *path);
/* Fails unless the folder can be written and no other run has it. Close `*lock` unless it is -1. */
lace_status lace_folder_lock(const char *path, int *lock);
/* Adds a folder's entries to `names` in byte order, leaving out hidden and system files. */
lace_status lace_folder_list(const char *path, lace_names *names);

#endif
