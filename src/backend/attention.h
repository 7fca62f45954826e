/* Attention within patches of rows. A row of x holds its queries, its keys and its values, one
 * after the other, and each of those head by head. */
#ifndef LACE_BACKEND_ATTENTION_H
#define LACE_BACKEND_ATTENTION_H

#include "backend/operands.h"

enum { LACE_WIDEST_HEAD = 64 };

/* Positions in an order. Those from `first_query` to `end` attend to those from `first_key`. */
typedef struct lace_patch {
    int32_t first_key, first_query, end;
} lace_patch;

/* For each head, y = softmax(scale * queries keys^T) values. Every row is a query of one patch. */
struct lace_attention {
    const int32_t *order; /* [rows] */
    const lace_patch *patches;
    int32_t patch_count, longest; /* the most keys of any patch */
    const int32_t *coords;        /* of the rows, for a rotation */
    lace_matrix x, y;
    int32_t heads;
    float scale; /* above 0 */
};

/* Rotary positions, on the queries and keys of x in place. A head has a part for each axis, whose
 * channels j and j + pairs turn together by the coordinate times frequencies[j]. */
struct lace_rotation {
    lace_matrix x;
    const int32_t *coords; /* [rows, 1 + dims] */
    int32_t dims, heads, pairs;
    const float *frequencies;
};

/* For one of a row's dims * pairs turns: gives its angle, and its first channel in a head. */
LACE_INLINE float lace_turn_angle(const struct lace_rotation *job, int64_t row, int32_t turn,
                                  int32_t *channel) {
    const int32_t axis = turn / job->pairs, pair = turn % job->pairs;
    *channel = 2 * job->pairs * axis + pair;
    return (float)job->coords[row * (1 + job->dims) + 1 + axis] * job->frequencies[pair];
}

#endif
