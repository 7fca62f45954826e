#include "formats/strokes/pen.h"

#include <float.h>
#include <math.h>

lace_status lace_pen_begin(lace_pen *pen, int64_t most_points, lace_pool *scratch) {
    if (most_points >= INT32_MAX)
        return LACE_FAIL(LACE_ERROR_UNSUPPORTED, "a drawing holds fewer than 2^31 points");
    *pen = (lace_pen){0};
    LACE_TAKE(scratch, pen->first, most_points + 1);
    LACE_TAKE(scratch, pen->xyt, 3 * most_points);
    pen->first[0] = 0;
    return LACE_OK;
}

void lace_pen_add(lace_pen *pen, double x, double y, double time) {
    float *point = pen->xyt + 3 * (int64_t)pen->points;
    point[0] = (float)x;
    point[1] = (float)y;
    point[2] = (float)(isnan(time) ? pen->points : time);
    pen->points++;
}

void lace_pen_lift(lace_pen *pen) {
    if (pen->points > pen->first[pen->strokes]) pen->first[++pen->strokes] = pen->points;
}

lace_strokes lace_pen_finish(lace_pen *pen) {
    lace_pen_lift(pen);
    return (lace_strokes){pen->strokes, pen->first, pen->xyt};
}

bool lace_pen_number(lace_span word, double *value) {
    return lace_span_double(word, value) && fabs(*value) <= FLT_MAX;
}

int lace_pen_numbers(lace_span line, double *values, int capacity) {
    /* Beside semicolons a comma is a decimal mark, and must not split a number in two. */
    const char *separators = ",";
    for (const char *at = line.begin; at < line.end; at++)
        if (*at == ';' || *at == '\t') separators = ";";
    int count = 0;
    for (lace_span word; lace_span_word(&line, separators, &word) && *word.begin != '#'; count++)
        if (count == capacity || !lace_pen_number(word, &values[count])) return -1;
    return count;
}
