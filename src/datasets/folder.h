/* Sources made of several files. Each fills a zeroed source whose path is set, and
 * lace_source_free cleans up a failure. */
#ifndef LACE_DATASETS_FOLDER_H
#define LACE_DATASETS_FOLDER_H

#include "datasets/listing.h"

/* Opens the folder at the source's path. `forced`, if not NULL, is its files' format. */
lace_status lace_folder_open(const lace_format *forced, const lace_open_options *options,
                             lace_source *source);

/* Over files of one sample each, read when asked for; with `as_frames`, the images of each folder
 * are one sample. `labels` has one for each file, or is NULL. Takes the listing's files over. */
lace_status lace_sample_files_open(lace_listing *listing, const int32_t *labels, bool as_frames,
                                   const lace_open_options *options, lace_source *source);

/* Over files of many samples each, one after another, with their classes matched by name. */
lace_status lace_joined_files_open(const lace_listing *listing, const lace_open_options *options,
                                   lace_source *source);

#endif
