#include "formats/clouds/cloud_summary.h"

#include "data/encoders/vector3.h"

#include <string.h>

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
        const lace_v3 point = lace_v3_row(chunk->xyz, i);
        if (!lace_v3_finite(point)) continue;
        const bool first = summary->finite++ == 0;
        for (int axis = 0; axis < 3; axis++) {
            if (first || point.at[axis] < summary->low[axis]) summary->low[axis] = point.at[axis];
            if (first || point.at[axis] > summary->high[axis]) summary->high[axis] = point.at[axis];
        }
    }
}
