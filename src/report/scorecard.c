#include "report/scorecard.h"

#include <math.h>
#include <stdio.h>

bool lace_model_has_heads(const lace_model *model) {
    const lace_model_info *info = lace_model_describe(model);
    return info->output_count > 1 || info->loss_count > 1 ||
           (info->loss_count == 1 && lace_model_loss(model, 0)->weight != 1);
}

lace_figure_key lace_loss_key(const lace_model *model, int32_t loss, const char *prefix,
                              const char *figure) {
    const bool heads = lace_model_has_heads(model);
    lace_figure_key key;
    snprintf(key.text, sizeof key.text, "%s%s%s%s", prefix, figure, heads ? "." : "",
             heads ? lace_model_loss(model, loss)->name : "");
    return key;
}

lace_status lace_scorecard_begin(lace_scorecard *card, const lace_run_options *run,
                                 const lace_dataset *dataset, int32_t top_k) {
    const int32_t count = lace_model_describe(dataset->model)->loss_count;
    *card = (lace_scorecard){dataset->model};
    LACE_NEW(card->losses, count);
    card->count = count;
    for (int32_t i = 0; i < count; i++)
        LACE_TRY(lace_scores_begin(&card->losses[i], run, dataset, i, top_k));
    return LACE_OK;
}

lace_status lace_scorecard_add(lace_scorecard *card, const lace_answers *answers) {
    for (int32_t i = 0; i < card->count; i++)
        LACE_TRY(lace_scores_add(&card->losses[i], &answers[i]));
    return LACE_OK;
}

void lace_loss_total_add(const lace_loss_info *loss, double sum, double weight, double *total) {
    if (weight == 0) return;
    const double share = loss->weight * (sum / weight);
    *total = isnan(share) ? INFINITY : isnan(*total) ? share : *total + share;
}

double lace_scorecard_loss(const lace_scorecard *card) {
    double total = NAN;
    for (const lace_scores *scores = card->losses; scores < card->losses + card->count; scores++)
        lace_loss_total_add(scores->info, scores->loss, scores->weight, &total);
    return total;
}

static lace_status write_unscored(const lace_scorecard *card, json_t *result) {
    json_t *names = NULL;
    for (int32_t output = 0; output < lace_model_describe(card->model)->output_count; output++) {
        bool scored = false;
        for (int32_t i = 0; i < card->count; i++) scored |= card->losses[i].info->output == output;
        if (scored) continue;
        if (!names) LACE_TRY(lace_put_array(result, "outputs_without_loss", &names));
        LACE_TRY(
            lace_json_append(names, json_string(lace_model_output(card->model, output)->name)));
    }
    return LACE_OK;
}

lace_status lace_scorecard_write(lace_scorecard *card, json_t *result) {
    LACE_TRY(lace_put_count(result, "samples", card->losses->samples));
    if (!lace_model_has_heads(card->model)) return lace_scores_write(card->losses, result);
    json_t *losses = NULL, *figures = NULL;
    LACE_TRY(lace_put_figure(result, "loss", lace_scorecard_loss(card)));
    LACE_TRY(write_unscored(card, result));
    LACE_TRY(lace_put_object(result, "losses", &losses));
    for (lace_scores *scores = card->losses; scores < card->losses + card->count; scores++) {
        LACE_TRY(lace_put_object(losses, scores->info->name, &figures));
        LACE_TRY(lace_scores_write(scores, figures));
    }
    return LACE_OK;
}

void lace_scorecard_free(lace_scorecard *card) {
    for (int32_t i = 0; i < card->count; i++) lace_scores_free(&card->losses[i]);
    lace_free(card->losses);
    *card = (lace_scorecard){0};
}
