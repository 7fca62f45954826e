/* Labelled clouds as training and scoring take them: large ones in tiles, and parts held out. */
#ifndef LACE_DATASETS_SCENES_H
#define LACE_DATASETS_SCENES_H

#include "datasets/dataset.h"

typedef struct lace_scene_rules {
    const lace_model *model; /* it need have no weights, nor the data's channels */
    bool training;
    bool whole_files; /* however large */
    /* Where not NULL, as "XMIN,YMIN,XMAX,YMAX": training has no other points, and scoring sees them
     * but does not count them. */
    const char *bounds;
    /* The share of the squares to hold out of training, and their width. A width of 0 holds none
     * out, unless there is only one cloud. */
    double validation, square;
} lace_scene_rules;

/* As lace_dataset_open. Other data than clouds with a label for each point are left as they are. */
lace_status lace_scenes_open(const lace_open_options *reading, const char *path,
                             const json_t *network, const lace_scene_rules *rules,
                             lace_dataset *dataset);
/* The same for data to score, which it binds. */
lace_status lace_scenes_open_scored(const lace_open_options *reading, const char *path,
                                    const lace_model *model, const char *bounds,
                                    lace_dataset *dataset);

/* How many of the source's last samples are the squares held out, with their surroundings. */
int64_t lace_scenes_held_out(const lace_source *source);
/* How many samples the source had before any were cut into tiles. */
int64_t lace_scenes_uncut(const lace_source *source);

/* Reads `count` numbers with commas between. */
bool lace_numbers_parse(const char *text, int count, double *numbers);

#endif
