/* The optimisers, one weight at a time, and the tally that training keeps on the device so that
 * a step never waits for the host. */
#ifndef LACE_BACKEND_UPDATE_H
#define LACE_BACKEND_UPDATE_H

#include "backend/filter.h"

typedef enum lace_optimizer {
    LACE_SGD,
    LACE_NAG,
    LACE_ADAM,
    LACE_ADAGRAD,
    LACE_RMSPROP,
    LACE_ADADELTA
} lace_optimizer;

typedef struct lace_tally {
    double loss, weight;    /* sums over the items scored, of weighted loss and of weight */
    double items, mistakes; /* how many were scored, and how many had the wrong class */
    int64_t updates;        /* optimiser steps applied */
    int64_t skipped;        /* steps left out because a gradient was not finite */
    int64_t first_bad_step; /* when `skipped` left 0: the steps before it */
    int32_t first_bad_part; /* and the first part whose gradient was not finite */
    int32_t good_streak;    /* updates since the loss scale last changed */
    float loss_scale;       /* the factor on all gradients: 1 unless scaling is on */
} lace_tally;

/* One tensor's share of a step. Its gradient is compact, [planes, rows.count, columns.count];
 * the weights and their state are [planes, rows.total, columns.total], and those outside the
 * subsets stay as they are. Both start at `offset` in their flat arrays. */
typedef struct lace_update_part {
    int64_t offset;
    int32_t planes;
    lace_subset rows, columns;
    float l1, l2, weight_decay;
    const float *row_share; /* [rows.total] factors on the rate and on l2, or NULL */
} lace_update_part;

typedef struct lace_update {
    lace_optimizer optimizer;
    float rate, momentum, beta1, beta2, eps;
    float clip;      /* the largest norm of all gradients together, or 0 */
    bool scale_loss; /* adapt the loss scale; without it, a skipped step stops all later ones */
    float *weights, *first, *second; /* flat arrays; `second` is NULL for sgd and nag */
    const float *gradients;
    const lace_update_part *parts; /* on the host */
    int32_t part_count;
    lace_tally *tally;
} lace_update;

/* What all weights of a step share, known once the gradients' norm is. */
typedef struct lace_step_factors {
    bool apply;
    float gradient;      /* undoes the loss scale, and clips */
    float first, second; /* Adam's corrections, to multiply by */
} lace_step_factors;

/* Decides a step from the sum of the squared gradients, and enters it in the tally. */
LACE_INLINE lace_step_factors lace_update_begin(const lace_update *update, double squares,
                                                int32_t first_bad_part) {
    enum { GROW_AFTER = 1000 };
    lace_tally *tally = update->tally;
    lace_step_factors factors = {false, 0.0F, 0.0F, 0.0F};
    if (!isfinite(squares) || (tally->skipped > 0 && !update->scale_loss)) {
        if (tally->skipped++ == 0) {
            tally->first_bad_step = tally->updates;
            tally->first_bad_part = first_bad_part;
        }
        if (update->scale_loss) tally->loss_scale *= 0.5F;
        tally->good_streak = 0;
        return factors;
    }
    const double norm = sqrt(squares) / tally->loss_scale;
    const double clipped = update->clip > 0.0F && norm > update->clip ? update->clip / norm : 1.0;
    const double steps = (double)++tally->updates;
    factors.apply = true;
    factors.gradient = (float)(clipped / tally->loss_scale);
    factors.first = (float)(1.0 / (1.0 - pow((double)update->beta1, steps)));
    factors.second = (float)(1.0 / (1.0 - pow((double)update->beta2, steps)));
    if (update->scale_loss && ++tally->good_streak == GROW_AFTER) {
        tally->loss_scale = fminf(2.0F * tally->loss_scale, 16777216.0F);
        tally->good_streak = 0;
    }
    return factors;
}

/* Updates weight `*w` with state `*m` and `*v`. `share` is its row's, else 1.
 * `optimizer` is the update's, passed apart so that a loop can fix it. */
LACE_INLINE void lace_update_weight(lace_optimizer optimizer, const lace_update *update,
                                    const lace_update_part *part, const lace_step_factors *factors,
                                    float share, float gradient, float *w, float *m, float *v) {
    const float rate = update->rate * share;
    const float mu = update->momentum;
    const float keep = update->beta2;
    const float sign = (*w > 0.0F ? 1.0F : 0.0F) - (*w < 0.0F ? 1.0F : 0.0F);
    const float g = gradient * factors->gradient + part->l1 * sign + 2.0F * part->l2 * share * *w;
    switch (optimizer) {
    case LACE_SGD:
        *m = mu * *m - rate * g;
        *w += *m;
        break;
    case LACE_NAG: {
        const float before = *m;
        *m = mu * before - rate * (1.0F - mu) * g;
        *w += (1.0F + mu) * *m - mu * before;
        break;
    }
    case LACE_ADAM:
        *m += (1.0F - update->beta1) * (g - *m);
        *v += (1.0F - keep) * (g * g - *v);
        *w -= rate * (part->weight_decay * *w +
                      *m * factors->first / (sqrtf(*v * factors->second) + update->eps));
        break;
    case LACE_ADAGRAD:
        *v += g * g;
        *w -= rate * g / sqrtf(*v + update->eps);
        break;
    case LACE_RMSPROP:
        *v += (1.0F - keep) * (g * g - *v);
        *m = mu * *m + rate * g / sqrtf(*v + update->eps);
        *w -= *m;
        break;
    case LACE_ADADELTA: {
        *v += (1.0F - keep) * (g * g - *v);
        const float step = g * sqrtf((*m + update->eps) / (*v + update->eps));
        *w -= rate * step;
        *m += (1.0F - keep) * (step * step - *m);
        break;
    }
    }
}

#endif
