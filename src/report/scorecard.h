/* A model's scores on each of its losses. */
#ifndef LACE_REPORT_SCORECARD_H
#define LACE_REPORT_SCORECARD_H

#include "report/scores.h"

/* Start from {0}, and free it whatever the result. */
typedef struct lace_scorecard {
    const lace_model *model;
    lace_scores *losses;
    int32_t count;
} lace_scorecard;

/* Whether results tell its losses apart by name. Otherwise there is one, which is "the loss". */
bool lace_model_has_heads(const lace_model *model);

/* `top_k` is as for lace_scores_begin. */
lace_status lace_scorecard_begin(lace_scorecard *card, const lace_run_options *run,
                                 const lace_dataset *dataset, int32_t top_k);
/* Takes one batch's answers for each loss. */
lace_status lace_scorecard_add(lace_scorecard *card, const lace_answers *answers);
/* The weighted sum of the losses that had any labels; NaN if none had. */
double lace_scorecard_loss(const lace_scorecard *card);
lace_status lace_scorecard_write(lace_scorecard *card, json_t *result);
void lace_scorecard_free(lace_scorecard *card);

/* Adds a loss's mean, `sum / weight`, to a weighted sum that starts as NaN. */
void lace_loss_total_add(const lace_loss_info *loss, double sum, double weight, double *total);

/* A figure's key in an epoch's record: such as "test_error", or with heads "test_error.particle".
 */
typedef struct lace_figure_key {
    char text[LACE_MESSAGE_BYTES];
} lace_figure_key;

lace_figure_key lace_loss_key(const lace_model *model, int32_t loss, const char *prefix,
                              const char *figure);

#endif
