/* Finding the data files under a folder. */
#ifndef LACE_DATASETS_LISTING_H
#define LACE_DATASETS_LISTING_H

#include "formats/format.h"

enum { LACE_NOT_TEXT = -1 };

typedef struct lace_listed_file {
    char *path;
    const lace_format *format; /* NULL for none, and for a file to leave out */
    bool sure;                 /* known by its content, or by a suffix that only data has */
    /* Of other files, the most numbers on a line near the start: 0 shows prose or a list of names,
     * and LACE_NOT_TEXT anything else. */
    int32_t numbers;
} lace_listed_file;

/* Start from {0}. */
typedef struct lace_listing {
    lace_listed_file *files;
    int64_t count, capacity;
    size_t root_length; /* of the folder's own part of each path, with its slash */
} lace_listing;

/* Lists every file under the folder but those that are never data, following symbolic links. */
lace_status lace_listing_gather(const char *folder, const lace_open_options *options,
                                lace_listing *listing);
/* Adds the paths of all the folders under `folder`, from there on, parents first. */
lace_status lace_listing_subfolders(const char *folder, lace_names *subfolders);
lace_status lace_listing_add(lace_listing *listing, const char *path, const lace_format *format,
                             bool sure);
/* Removes the files whose format is NULL. */
void lace_listing_sweep(lace_listing *listing);
void lace_listing_free(lace_listing *listing);

#endif
