/* An image's levels less the background, or a clip's less those of the moment before, on a grid
 * that may be coarser than its pixels. White is 255. A clip is read a frame at a time. */
#ifndef LACE_DATA_ENCODERS_LEVELS_H
#define LACE_DATA_ENCODERS_LEVELS_H

#include "data/raw.h"

enum { LACE_GREY = 1, LACE_RGB = 3, LACE_WHITE = 255 };

/* Set the first members and zero the rest; end it whatever the result. */
typedef struct lace_level_grid {
    const lace_image *image;
    int32_t channels; /* LACE_GREY or LACE_RGB */
    int32_t block;    /* pixels along a cell's side */
    int32_t steps;    /* from one moment of a clip to the next; 0 for a picture */
    float background;
    /* The level that stands for 255 in images of over 8 bits. With 0, they are rounded to 8. */
    double white;

    int32_t rows, columns;
    float *levels; /* [rows, columns, channels] */

    int32_t step;           /* the one in `levels`, or -1 */
    float *earlier, *later; /* the moments on either side of it */
    float brightest;        /* of the levels of over 8 bits so far */
    lace_pool frame_memory;
} lace_level_grid;

/* Fills `levels` for a picture, and makes a clip ready to seek. */
lace_status lace_level_grid_begin(lace_level_grid *grid, lace_pool *scratch);
/* Fills `levels` for a step of a clip. In rising order, each frame is read once. */
lace_status lace_level_grid_seek(lace_level_grid *grid, int32_t step);
/* Once all is read: fails if rounding to 8 bits has left next to nothing. */
lace_status lace_level_grid_check(const lace_level_grid *grid);
void lace_level_grid_end(lace_level_grid *grid);

#endif
