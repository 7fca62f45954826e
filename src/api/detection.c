/* The public functions of lacenet/detection.h. */
#include "backend/box_work.h"

float lace_detection_overlap(const lace_detection *a, const lace_detection *b) {
    if (!a || !b) return NAN;
    const lace_footprint first = lace_footprint_of(a), second = lace_footprint_of(b);
    return lace_footprint_overlap(&first, &second);
}
