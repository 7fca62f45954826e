/* Labelling every point of a cloud file, in memory that does not grow with the file. */
#ifndef LACE_COMMANDS_LABEL_CLOUD_H
#define LACE_COMMANDS_LABEL_CLOUD_H

#include "formats/format.h"
#include "lacenet/session.h"

typedef struct lace_label_options {
    lace_open_options reading;
    const lace_compute *compute; /* may be NULL */
    /* The most points to compute on at once; 0 for as many as suit this machine's memory. */
    int64_t tile_points;
    /* Called after each tile, if not NULL. A failure stops the work and is passed on. */
    lace_status (*progress)(void *context, int64_t tiles_done, int64_t tiles);
    void *progress_context;
} lace_label_options;

typedef struct lace_label_report {
    int64_t samples, points;
    int64_t dropped;      /* left out or not finite, and so given no class */
    int64_t beyond;       /* the field */
    int64_t unclassified; /* taken for ground, but kept out of it by the survey */
    int64_t tiles, largest_tile;
} lace_label_report;

/* Writes `out_path` whole or not at all. Messages name their file. */
lace_status lace_label_cloud(const lace_model *model, const char *cloud_path, const char *out_path,
                             const lace_label_options *options, lace_label_report *report);

#endif
