#include "datasets/open.h"

#include "base/path.h"
#include "datasets/cloud_samples.h"
#include "datasets/folder.h"

#include <string.h>

static lace_status fill_source(const char *path, const lace_open_options *options,
                               lace_source *source) {
    source->path = lace_copy_text(path, strlen(path));
    if (!source->path) return LACE_ERROR_MEMORY;
    const lace_format *format = NULL;
    const bool is_folder = lace_path_is_folder(path);
    if (!is_folder || options->run.format) LACE_TRY(lace_format_choose(path, options, &format));
    if (is_folder) return lace_folder_open(format, options, source);
    source->format = format->name;
    source->kind = format->kind;
    LACE_TRY(lace_format_check_options(path, format, options));
    lace_listing listing = {0};
    lace_status status = lace_listing_add(&listing, path, format, true);
    if (status == LACE_OK)
        status = format->open ? lace_joined_files_open(&listing, options, source)
                              : lace_sample_files_open(&listing, NULL, false, options, source);
    lace_listing_free(&listing);
    return status;
}

lace_status lace_source_open(const char *path, const lace_open_options *options,
                             lace_source **source) {
    LACE_NEW(*source, 1);
    const lace_open_options defaults = {0};
    lace_status status = fill_source(path, options ? options : &defaults, *source);
    if (status == LACE_OK) status = lace_cloud_samples_split(*source);
    if (status != LACE_OK) {
        lace_source_free(*source);
        *source = NULL;
    }
    return status;
}
