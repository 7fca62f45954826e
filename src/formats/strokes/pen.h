/* Collecting strokes point by point, for the formats of handwriting. */
#ifndef LACE_FORMATS_STROKES_PEN_H
#define LACE_FORMATS_STROKES_PEN_H

#include "formats/format.h"

typedef struct lace_pen {
    int32_t strokes, points;
    int32_t *first;
    float *xyt;
} lace_pen;

/* The caller adds no more than `most_points`. */
lace_status lace_pen_begin(lace_pen *pen, int64_t most_points, lace_pool *scratch);
/* y is down. A `time` of NAN stands for the point's number. */
void lace_pen_add(lace_pen *pen, double x, double y, double time);
/* Ends the stroke in hand, if it has a point. */
void lace_pen_lift(lace_pen *pen);
lace_strokes lace_pen_finish(lace_pen *pen);

/* False unless the word is a number that a float holds. */
bool lace_pen_number(lace_span word, double *value);
/* Reads a line of up to `capacity` such numbers. Gives how many, or -1 for any other line. */
int lace_pen_numbers(lace_span line, double *values, int capacity);

#endif
