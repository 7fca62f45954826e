#include "formats/clouds/scan_check.h"

#include <math.h>

enum { NARROWEST = 3, WIDEST = 16, FEWEST_VALUES = 256 };

/* A few may be strays, or a scanner's mark for no return. */
bool lace_values_are_plausible(const lace_column *column, int64_t rows) {
    static const double least = 1e-18, most = 1e8;
    int64_t absurd = 0;
    double last = 0;
    for (int64_t i = 0; i < rows; i++) {
        const double size = fabs(lace_column_at(column, i));
        if (!isfinite(size) || size == 0 || (size > least && size < most)) continue;
        absurd += size != last;
        last = size;
    }
    return absurd < 8 || absurd < rows / 16;
}

static bool tells(double value) { return value != 0 && isfinite(value); }

static int whole(double value) { return value == floor(value); }

/* How unlike each value is to the one `lag` after it, on average: least between rows. */
static double unlikeness(const double *values, int64_t count, int32_t lag) {
    double sum = 0;
    int64_t pairs = 0;
    for (int64_t i = 0; i + lag < count; i++) {
        const double a = values[i], b = values[i + lag];
        if (!isfinite(a) || !isfinite(b) || (a == 0 && b == 0)) continue;
        sum += fabs(a - b) / (fabs(a) + fabs(b)) + (whole(a) != whole(b));
        pairs++;
    }
    return pairs < FEWEST_VALUES / 2 ? NAN : sum / (double)pairs;
}

/* A lidar's beams take turns, so every second row may be more alike than the next. Only the signs
 * and kinds of x and y show that a row is longer by a whole factor. */
static double mismatch(const double *values, int64_t count, int32_t width, int32_t lag) {
    int64_t unlike = 0, pairs = 0;
    for (int64_t i = 0; i + lag < count; i++) {
        const double a = values[i], b = values[i + lag];
        if (i % width > 1 || !tells(a) || !tells(b)) continue;
        unlike += ((a < 0) != (b < 0)) + (whole(a) != whole(b));
        pairs++;
    }
    return pairs < FEWEST_VALUES / 2 ? NAN : (double)unlike / (double)pairs;
}

int32_t lace_likely_width(const double *values, int64_t count, int32_t width) {
    static const double common = 0.25, far_fewer = 0.6;
    if (count < FEWEST_VALUES) return width;
    const double margin = 0.02 + 2 / sqrt((double)count); /* several standard errors */
    double least = unlikeness(values, count, width);
    int32_t best = width;
    for (int32_t lag = NARROWEST; lag <= WIDEST; lag++) {
        if (lag % best == 0 || lag % width == 0) continue;
        double found = unlikeness(values, count, lag);
        /* A short lag also pairs values of one row, which may be alike for reasons of their own. */
        if (lag < width) found = fmax(found, unlikeness(values, count, (width / lag + 1) * lag));
        if (found < least - margin) least = found, best = lag;
    }
    for (int32_t lag = 2 * width; best != width && lag <= WIDEST; lag += width) {
        const double found = unlikeness(values, count, lag);
        if (lag % best != 0 && found < least - margin) least = found, best = lag;
    }
    const double between_rows = mismatch(values, count, width, width);
    for (int32_t lag = 2 * width; best == width && lag <= WIDEST; lag += width)
        if (between_rows > common && mismatch(values, count, width, lag) < far_fewer * between_rows)
            best = lag;
    return best;
}
