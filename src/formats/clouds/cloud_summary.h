/* What a header must say before the points, gathered chunk by chunk. */
#ifndef LACE_FORMATS_CLOUDS_CLOUD_SUMMARY_H
#define LACE_FORMATS_CLOUDS_CLOUD_SUMMARY_H

#include "data/raw.h"

/* Start from {0}. */
typedef struct lace_cloud_summary {
    int64_t points, finite;
    double low[3], high[3];
    /* The same without the points that are farther out than any place on a map. */
    int64_t near;
    double near_low[3], near_high[3];
    bool has_intensity, has_colors;
    float intensity_low, intensity_high; /* these take in 0 */
    bool intensity_fractions;
    double metres[2];
} lace_cloud_summary;

void lace_cloud_summary_add(lace_cloud_summary *summary, const lace_shape *chunk);

#endif
