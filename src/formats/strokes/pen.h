/* Collecting strokes point by point, for the formats of handwriting. */
#ifndef LACE_FORMATS_STROKES_PEN_H
#define LACE_FORMATS_STROKES_PEN_H

#include "formats/containers/csv_numbers.h"
#include "formats/format.h"

typedef struct lace_pen {
    int32_t strokes, points, timed_points;
    int32_t *first;
    double *xyt;
} lace_pen;

/* The caller adds no more than `most_points`. */
lace_status lace_pen_begin(lace_pen *pen, int64_t most_points, lace_pool *scratch);
/* y is down. A `time` of NAN stands for the point's number. */
void lace_pen_add(lace_pen *pen, double x, double y, double time);
/* Ends the stroke in hand, if it has a point. */
void lace_pen_lift(lace_pen *pen);
/* Fails if only some of the points have times. */
lace_status lace_pen_finish(lace_pen *pen, lace_strokes *strokes);

/* False unless the word is a number that a float holds. */
bool lace_pen_number(lace_span word, double *value);

enum { LACE_MOST_PEN_COLUMNS = 16 };

/* Reads lines that hold a point each. Zero it, begin its marks, and check them at the end. */
typedef struct lace_pen_lines {
    lace_csv_marks marks;
    char separator;
    int count; /* of the numbers on the line last read; -1 if it holds anything else */
    double values[LACE_MOST_PEN_COLUMNS];
} lace_pen_lines;

lace_status lace_pen_line(lace_pen_lines *lines, lace_span line, int64_t number);

#endif
