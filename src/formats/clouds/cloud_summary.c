#include "formats/clouds/cloud_summary.h"

#include "backend/points.h"

#include <math.h>
#include <string.h>

static void widen(const double *point, int64_t *count, double *low, double *high) {
    const bool first = (*count)++ == 0;
    for (int axis = 0; axis < 3; axis++) {
        if (first || point[axis] < low[axis]) low[axis] = point[axis];
        if (first || point[axis] > high[axis]) high[axis] = point[axis];
    }
}

void lace_cloud_summary_add(lace_cloud_summary *summary, const lace_shape *chunk) {
    summary->points += chunk->points;
    summary->has_intensity = chunk->intensity != NULL;
    summary->has_colors = chunk->colors != NULL;
    memcpy(summary->metres, chunk->metres, sizeof summary->metres);
    for (int64_t i = 0; chunk->intensity && i < chunk->points; i++) {
        const float value = chunk->intensity[i];
        if (!isfinite(value)) continue;
        summary->intensity_low = LACE_MIN(summary->intensity_low, value);
        summary->intensity_high = LACE_MAX(summary->intensity_high, value);
        if (!summary->intensity_fractions) summary->intensity_fractions = value != floorf(value);
    }
    for (int64_t i = 0; i < chunk->points; i++) {
        static const double far = 1e8;
        const double *point = chunk->xyz + 3 * i;
        if (!lace_is_coordinate(point[0]) || !lace_is_coordinate(point[1]) ||
            !lace_is_coordinate(point[2]))
            continue;
        widen(point, &summary->finite, summary->low, summary->high);
        if (fabs(point[0]) < far && fabs(point[1]) < far && fabs(point[2]) < far)
            widen(point, &summary->near, summary->near_low, summary->near_high);
    }
}
