/* Finding the data files under a folder. */
#ifndef LACE_DATASETS_LISTING_H
#define LACE_DATASETS_LISTING_H

#include "formats/format.h"

typedef struct lace_listed_file {
    char *path;
    const lace_format *format; /* NULL for a file to leave out */
    bool sure;                 /* known by its content, or by a suffix that only data has */
} lace_listed_file;

/* Start from {0}. */
typedef struct lace_listing {
    lace_listed_file *files;
    int64_t count, capacity;
    size_t root_length; /* of the folder's own part of each path, with its slash */
} lace_listing;

/* Lists the files of the kind that prevails under the folder, following symbolic links; there is
 * at least one. `forced`, if not NULL, is their format. */
lace_status lace_listing_gather(const char *folder, const lace_format *forced,
                                const lace_open_options *options, lace_listing *listing);
/* Adds the paths of all the folders under `folder`, from there on, parents first. */
lace_status lace_listing_subfolders(const char *folder, lace_names *subfolders);
lace_status lace_listing_add(lace_listing *listing, const char *path, const lace_format *format,
                             bool sure);
/* Removes the files whose format is NULL. If `reason` is not NULL, warns that it did. */
void lace_listing_sweep(lace_listing *listing, const lace_warnings *warnings, const char *reason);
void lace_listing_free(lace_listing *listing);

#endif
