/* Choosing sites by a score. */
#ifndef LACE_BACKEND_SELECTION_H
#define LACE_BACKEND_SELECTION_H

#include "backend/operands.h"

/* Keeps the sites whose score is above the threshold; of those, in each sample, only the `most`
 * highest, the earlier of equals first; and whatever their score those that `also` marks. */
typedef struct lace_selection {
    const lace_sites *sites; /* on the host */
    lace_matrix scores;      /* of one channel */
    float threshold;
    int32_t most;        /* 0 for no limit */
    const int32_t *also; /* [sites], or NULL */
} lace_selection;

/* A key that rises as the score falls, and is the largest for one that is not above threshold. */
LACE_INLINE uint32_t lace_rank_key(float score, float threshold) {
    if (!(score > threshold)) return UINT32_MAX;
    const uint32_t bits = lace_bits_of_float(score == 0 ? 0.0F : score);
    return bits >> 31 ? bits : INT32_MAX - bits;
}

#endif
