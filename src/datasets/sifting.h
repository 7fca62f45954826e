/* Telling a folder's data from the other files in it. */
#ifndef LACE_DATASETS_SIFTING_H
#define LACE_DATASETS_SIFTING_H

#include "datasets/listing.h"

/* Keeps the files of the kind that prevails; there is at least one. Fails if another could be data
 * of that kind. `forced`, if not NULL, is their format. */
lace_status lace_listing_sift(const char *folder, const lace_format *forced,
                              const lace_open_options *options, lace_listing *listing);

#endif
