/* The Lovász-softmax loss of Berman, Triki and Blaschko (2018): a convex stand-in for 1 - IoU,
 * averaged over the classes that the batch has. Only its gradient is made.
 *
 * The loss ranks each class's errors. Here they are counted in bins instead, which needs no sort,
 * and only integers are shared, so the order of the work does not matter:
 *
 *     COUNT      for each row: its probabilities, and its items into each class's bins
 *     SLOPES     for each class: what an item in each bin adds to 1 - IoU, from the worst down
 *     GRADIENT   for each row: those slopes, back through the softmax
 *
 * Every back end calls these functions. */
#ifndef LACE_BACKEND_LOVASZ_H
#define LACE_BACKEND_LOVASZ_H

#include "backend/point_work.h"

enum { LACE_LOVASZ_BINS = 256 };

typedef enum lace_lovasz_step {
    LACE_LOVASZ_COUNT,
    LACE_LOVASZ_SLOPES,
    LACE_LOVASZ_GRADIENT
} lace_lovasz_step;

/* Of one class. Bins run from the largest error down; [1] is for its own items, [0] for others. */
typedef struct lace_lovasz_class {
    int32_t counts[2][LACE_LOVASZ_BINS];
    float slopes[2][LACE_LOVASZ_BINS];
} lace_lovasz_class;

/* All that it points to is on the device. */
struct lace_lovasz {
    lace_lovasz_step step;
    int64_t tasks; /* rows or classes */
    lace_view x, dx;
    const int32_t *first, *members; /* of a merge; NULL for item i at row i */
    const int32_t *labels;
    const float *loss_scale;
    float factor;
    float *probabilities; /* as x */
    lace_lovasz_class *classes;
    int32_t *present; /* how many classes have items */
};

/* Adds `factor` times the gradient to the dx of a softmax loss that has been taken. */
lace_status lace_lovasz_add(lace_device *device, const lace_loss *loss, float factor);

/* How many of a row's items have this label or, for -1, any. */
LACE_INLINE int32_t lace_lovasz_items(const lace_lovasz *work, int64_t row, int32_t label) {
    const int64_t end = work->first ? work->first[row + 1] : row + 1;
    int32_t count = 0;
    for (int64_t i = work->first ? work->first[row] : row; i < end; i++) {
        const int32_t own = work->labels[work->first ? work->members[i] : i];
        count += label < 0 ? own >= 0 : own == label;
    }
    return count;
}

/* NaN, which has spoilt the step already, goes to the first. */
LACE_INLINE int lace_lovasz_bin(float probability, int own) {
    const float place = (own ? probability : 1 - probability) * LACE_LOVASZ_BINS;
    return place >= LACE_LOVASZ_BINS ? LACE_LOVASZ_BINS - 1 : place > 0 ? (int)place : 0;
}

/* In double precision, so that libraries' exponentials all but never differ in the bin. */
LACE_INLINE void lace_lovasz_count(const lace_lovasz *work, int64_t row) {
    const int32_t channels = work->x.columns, items = lace_lovasz_items(work, row, -1);
    float *probabilities = work->probabilities + row * channels;
    double largest = -INFINITY, sum = 0;
    if (items == 0) return;
    for (int32_t c = 0; c < channels; c++) {
        const double x = lace_view_at(&work->x, row, c);
        largest = x > largest ? x : largest;
    }
    for (int32_t c = 0; c < channels; c++)
        sum += probabilities[c] = (float)exp(lace_view_at(&work->x, row, c) - largest);
    for (int32_t c = 0; c < channels; c++) {
        const float probability = probabilities[c] = (float)(probabilities[c] / sum);
        const int32_t own = lace_lovasz_items(work, row, c);
        lace_lovasz_class *bins = &work->classes[c];
        if (own) lace_shared_add(&bins->counts[1][lace_lovasz_bin(probability, 1)], own);
        if (own < items)
            lace_shared_add(&bins->counts[0][lace_lovasz_bin(probability, 0)], items - own);
    }
}

/* An error takes an own item out of the intersection, or puts another into the union. The items of
 * a bin share what they do together. */
LACE_INLINE void lace_lovasz_slopes(const lace_lovasz *work, int64_t number) {
    lace_lovasz_class *bins = &work->classes[number];
    double both = 0;
    for (int bin = 0; bin < LACE_LOVASZ_BINS; bin++) both += bins->counts[1][bin];
    if (both == 0) return;
    lace_shared_add(work->present, 1);
    double either = both;
    for (int bin = 0; bin < LACE_LOVASZ_BINS; bin++) {
        const double own = bins->counts[1][bin], wider = either + bins->counts[0][bin];
        bins->slopes[1][bin] = (float)((1 / either + 1 / wider) / 2);
        bins->slopes[0][bin] = (float)((both - own / 2) / (either * wider));
        both -= own;
        either = wider;
    }
}

/* The loss's derivative by one probability. */
LACE_INLINE float lace_lovasz_slope(const lace_lovasz *work, int64_t row, int32_t c,
                                    int32_t items) {
    const float probability = work->probabilities[row * work->x.columns + c];
    const int32_t own = lace_lovasz_items(work, row, c);
    return (float)(items - own) * work->classes[c].slopes[0][lace_lovasz_bin(probability, 0)] -
           (float)own * work->classes[c].slopes[1][lace_lovasz_bin(probability, 1)];
}

LACE_INLINE void lace_lovasz_gradient(const lace_lovasz *work, int64_t row) {
    const int32_t channels = work->x.columns, items = lace_lovasz_items(work, row, -1);
    const float *probabilities = work->probabilities + row * channels;
    if (items == 0) return;
    const float factor = work->factor * *work->loss_scale / (float)*work->present;
    float mean = 0;
    for (int32_t c = 0; c < channels; c++)
        mean += probabilities[c] * lace_lovasz_slope(work, row, c, items);
    for (int32_t c = 0; c < channels; c++) {
        const float more =
            factor * probabilities[c] * (lace_lovasz_slope(work, row, c, items) - mean);
        lace_view_put(&work->dx, row, c, (float)lace_view_at(&work->dx, row, c) + more);
    }
}

LACE_INLINE void lace_lovasz_run(const lace_lovasz *work, int64_t task) {
    switch (work->step) {
    case LACE_LOVASZ_COUNT: lace_lovasz_count(work, task); break;
    case LACE_LOVASZ_SLOPES: lace_lovasz_slopes(work, task); break;
    case LACE_LOVASZ_GRADIENT: lace_lovasz_gradient(work, task); break;
    }
}

#endif
