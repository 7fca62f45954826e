/* Drawing sets of sites. One dimension is a strip and two are a picture, with the first axis down.
 * Three are seen at a slant with the third axis up; a fourth is shown by colour. */
#ifndef LACE_REPORT_DRAWING_H
#define LACE_REPORT_DRAWING_H

#include "data/encoders/strays.h"
#include "datasets/dataset.h"
#include "report/canvas.h"

typedef struct lace_dot {
    double at[LACE_MAX_DIMS]; /* a site's coordinates */
    lace_color color;
} lace_dot;

typedef struct lace_drawing {
    lace_field field;
    bool simplex;
    bool scene; /* seen from above if it is flat, and framed without its stray points */
    int64_t count;
    lace_dot *dots;
    lace_bulk bulk; /* only the dots in here count for the frame and the colours' range */
} lace_drawing;

/* These take their dots from the pool. The first is of a batch of one sample, coloured by its
 * features, with a dot for each row; the second is of [count, 1 + dims] coordinates. */
lace_status lace_drawing_of_sample(const lace_dataset *dataset, const lace_batch *batch,
                                   lace_pool *pool, lace_drawing *drawing);
lace_status lace_drawing_of_sites(const lace_dataset *dataset, const lace_field *field,
                                  const int32_t *coords, int64_t count, lace_pool *pool,
                                  lace_drawing *drawing);

/* The least and the greatest of `count` values, which it sorts. Of a scene's, the outermost are
 * passed over. */
void lace_drawing_span(const lace_drawing *drawing, double *values, int64_t count, double span[2]);
/* The same for one axis of the dots in the bulk. `scratch` has room for every dot. */
void lace_drawing_axis_span(const lace_drawing *drawing, int axis, double *scratch, double span[2]);

/* Paints a square box of the canvas. */
lace_status lace_drawing_paint(const lace_drawing *drawing, lace_canvas *canvas, lace_box box);

/* A class that is a bare number in LAS has the name that LAS gives it too. */
void lace_class_title(const lace_dataset *dataset, int32_t class, char *title, size_t size);
/* Light grey for -1, and black for a class that the model lacks. */
lace_color lace_class_color(const lace_dataset *dataset, int32_t class);

#endif
