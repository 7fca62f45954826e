#include "formats/strokes/pen.h"

#include "formats/containers/csv_records.h"

#include <float.h>
#include <math.h>
#include <string.h>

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
    double *point = pen->xyt + 3 * (int64_t)pen->points;
    point[0] = x;
    point[1] = y;
    point[2] = isnan(time) ? pen->points : time;
    pen->timed_points += !isnan(time);
    pen->points++;
}

void lace_pen_lift(lace_pen *pen) {
    if (pen->points > pen->first[pen->strokes]) pen->first[++pen->strokes] = pen->points;
}

lace_status lace_pen_finish(lace_pen *pen, lace_strokes *strokes) {
    if (pen->timed_points > 0 && pen->timed_points < pen->points)
        return LACE_FAIL(LACE_ERROR_DATA, "only %d of the drawing's %d points have a time",
                         pen->timed_points, pen->points);
    lace_pen_lift(pen);
    *strokes = (lace_strokes){pen->strokes, pen->first, pen->xyt};
    return LACE_OK;
}

bool lace_pen_number(lace_span word, double *value) {
    return lace_span_double(word, value) && fabs(*value) <= FLT_MAX;
}

/* Gives how many cells there are, or -1 unless they are all numbers. */
static int split_numbers(lace_span line, char separator, lace_span *cells) {
    const int count = lace_csv_split(line, separator, cells, LACE_MOST_PEN_COLUMNS + 1);
    for (int i = 0; i < count; i++)
        if (i == LACE_MOST_PEN_COLUMNS || !lace_csv_is_number(cells[i])) return -1;
    return count;
}

lace_status lace_pen_line(lace_pen_lines *lines, lace_span line, int64_t number) {
    const char *comment = memchr(line.begin, '#', (size_t)(line.end - line.begin));
    line = lace_span_trim((lace_span){line.begin, comment ? comment : line.end});
    lines->count = 0;
    if (line.begin == line.end) return LACE_OK;
    lace_span cells[LACE_MOST_PEN_COLUMNS + 1];
    if (lines->separator) lines->count = split_numbers(line, lines->separator, cells);
    if (lines->count < 2) {
        lines->separator = lace_csv_separator(line);
        lines->count = split_numbers(line, lines->separator, cells);
    }
    for (int i = 0; i < lines->count; i++) {
        LACE_TRY(lace_csv_read_number(&lines->marks, cells[i], number, i, &lines->values[i]));
        if (!(fabs(lines->values[i]) <= FLT_MAX)) lines->count = -1;
    }
    return LACE_OK;
}
