/* One element of each kernel that carries rows between views and matrices. The back ends share
 * these, and differ in how they spread the elements over their threads. */
#ifndef LACE_BACKEND_ROWS_H
#define LACE_BACKEND_ROWS_H

#include "backend/operands.h"

LACE_INLINE float lace_scaled_value(const lace_view *view, const float *scale, int64_t row,
                                    int32_t channel) {
    const float value = view->type == LACE_ARRAY_FLOAT32
                            ? ((const float *)lace_view_row(view, row))[channel]
                            : (float)lace_view_at(view, row, channel);
    return scale ? value * scale[channel] : value;
}

/* `merge` stands for the job's, and has no `first` if there is none. */
LACE_INLINE float lace_segment_value(const lace_segment_reduce *job, const lace_merge *merge,
                                     int64_t segment, int32_t channel, int32_t *choice) {
    *choice = -1;
    if (segment >= job->segments) return 0.0F;
    if (!merge->first) return lace_scaled_value(&job->from, job->scale, segment, channel);
    const int32_t begin = merge->first[segment], end = merge->first[segment + 1];
    if (begin == end) return 0.0F;
    *choice = merge->members[begin];
    float best = lace_scaled_value(&job->from, job->scale, *choice, channel);
    if (end - begin == 1) return best;
    double sum = 0.0 + best; /* so that the order of the caller's rows hardly shows */
    for (int32_t i = begin + 1; i < end; i++) {
        const float value = lace_scaled_value(&job->from, job->scale, merge->members[i], channel);
        sum += value;
        if (isnan(best) || value <= best) continue;
        best = value;
        *choice = merge->members[i];
    }
    if (job->reduction == LACE_REDUCE_MAX) return best;
    return (float)(job->reduction == LACE_REDUCE_AVG ? sum / (end - begin) : sum);
}

/* `x` is a view of the job's. */
LACE_INLINE float lace_gathered_value(const lace_row_gather *job, const lace_view *x, int64_t i,
                                      int32_t channel) {
    if (job->picks) i = job->picks[i];
    if (i < 0) return NAN;
    const int64_t row = job->index ? job->index[i] : i;
    if (row >= x->rows || (job->choice && job->choice[row * x->columns + channel] != i))
        return 0.0F;
    float value = lace_scaled_value(x, job->scale, row, channel);
    if (job->shared_by) value /= (float)(job->shared_by[row + 1] - job->shared_by[row]);
    return job->replaces_nan && isnan(value) ? job->nan : value;
}

LACE_INLINE int32_t lace_gathered_class(const lace_row_gather *job, const lace_view *x, int64_t i) {
    if (job->picks) i = job->picks[i];
    const int64_t row = job->index && i >= 0 ? job->index[i] : i;
    if (row < 0 || row >= x->rows) return -1;
    float largest = -INFINITY;
    int32_t best = 0;
    for (int32_t channel = 0; channel < x->columns; channel++) {
        const float value = lace_scaled_value(x, NULL, row, channel);
        if (isnan(value)) return -1;
        if (value > largest) best = channel;
        largest = value > largest ? value : largest;
    }
    if (job->softmax && largest == 0.0F) return -1;
    if (x->columns == 1) best = largest > 0.5F;
    return job->class_ids ? job->class_ids[best] : best;
}

LACE_INLINE bool lace_value_exceeds(const lace_view *view, const float *scale, float largest,
                                    int64_t row, int32_t channel) {
    return !(fabsf(lace_scaled_value(view, scale, row, channel)) <= largest);
}

/* The place in a whole gradient of element i of a part's compact one. */
LACE_INLINE int64_t lace_part_place(const lace_update_part *part, int64_t i) {
    const int64_t line = i / part->columns.count, plane = line / part->rows.count;
    const int32_t row = lace_subset_at(&part->rows, (int32_t)(line % part->rows.count));
    return (plane * part->rows.total + row) * part->columns.total +
           lace_subset_at(&part->columns, (int32_t)(i % part->columns.count));
}

#endif
