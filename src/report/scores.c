#include "report/scores.h"

#include "base/order.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_CONFUSION_CLASSES = 1000 };

int32_t lace_best_class(const float *outputs, int32_t count) {
    if (count == 1) return isnan(outputs[0]) ? -1 : outputs[0] > 0.5F;
    int32_t best = 0;
    for (int32_t c = 1; c < count; c++)
        if (outputs[c] > outputs[best]) best = c;
    return isnan(outputs[best]) ? -1 : best;
}

bool lace_gives_probabilities(const lace_output_info *output) {
    return !strcmp(output->activation, output->channels == 1 ? "sigmoid" : "softmax");
}

bool lace_model_gives_probabilities(const lace_model *model) {
    return lace_gives_probabilities(lace_model_output(model, 0));
}

lace_point_answer lace_answer_of(const float *outputs, int32_t count) {
    const int32_t best = lace_best_class(outputs, count);
    if (best < 0) return (lace_point_answer){-1};
    return (lace_point_answer){best, count > 1 ? outputs[best] : fmaxf(*outputs, 1 - *outputs)};
}

static double surprise(double probability) {
    return -log(probability < FLT_MIN ? FLT_MIN : probability);
}

static float class_score(const lace_scores *scores, const float *outputs, int32_t class) {
    if (scores->outputs > 1) return outputs[class];
    return class == 1 ? outputs[0] : 1.0F - outputs[0];
}

/* The loss that training uses, without its class weights. `targets` is NULL for a label,
 * which is -1 for a class that the model lacks. */
static double item_loss(const lace_scores *scores, const float *outputs, const float *targets,
                        int32_t label) {
    if (scores->info->kind == LACE_LOSS_SOFTMAX && !targets)
        return surprise(label < 0 ? 0 : outputs[label]);
    double sum = 0;
    for (int32_t c = 0; c < scores->outputs; c++) {
        const double wanted = targets               ? targets[c]
                              : scores->outputs > 1 ? c == label
                              : label >= 0          ? label
                                                    : outputs[0] < 0.5F;
        sum += scores->info->kind == LACE_LOSS_SQUARED
                   ? (outputs[c] - wanted) * (outputs[c] - wanted)
                   : wanted * surprise(outputs[c]) + (1 - wanted) * surprise(1.0 - outputs[c]);
    }
    return sum / scores->outputs;
}

static void note_mistake(lace_scores *scores, lace_mistake mistake) {
    const float margin = mistake.guess_score - mistake.truth_score;
    int32_t place = scores->worst_count;
    while (place > 0 &&
           margin > scores->worst[place - 1].guess_score - scores->worst[place - 1].truth_score)
        place--;
    if (place == LACE_WORST_MISTAKES) return;
    scores->worst_count = LACE_MIN(scores->worst_count + 1, LACE_WORST_MISTAKES);
    memmove(&scores->worst[place + 1], &scores->worst[place],
            (scores->worst_count - 1 - place) * sizeof mistake);
    scores->worst[place] = mistake;
}

static void score_levels(lace_scores *scores, const float *outputs, int32_t label, double weight) {
    lace_class_tree *tree = &scores->tree;
    lace_class_tree_weigh(tree, outputs);
    lace_class_tree_best(tree, scores->level_best);
    int32_t node = label;
    for (int32_t depth = tree->depth; depth > 0; depth--) {
        if (tree->depths[node] > depth) node = tree->parents[node];
        if (scores->level_best[depth] == node) scores->level_hits[depth] += weight;
    }
}

/* Ties go to the earlier class, as they do for the guess. */
static bool in_top(const lace_scores *scores, const float *outputs, int32_t label) {
    const float own = class_score(scores, outputs, label);
    int32_t ahead = 0;
    for (int32_t c = 0; c < scores->classes; c++) {
        const float other = class_score(scores, outputs, c);
        ahead += c < label ? !(other < own) : !(other <= own);
    }
    return ahead < scores->top_k;
}

/* `sample` is -1 for a row within a sample. */
static lace_status score_label(lace_scores *scores, const float *outputs, int32_t label,
                               double weight, int64_t sample) {
    const int32_t guess = lace_best_class(outputs, scores->outputs);
    scores->loss += weight * item_loss(scores, outputs, NULL, label);
    scores->hits += guess == label ? weight : 0;
    scores->counts[label].truths++;
    scores->counts[label].hits += guess == label;
    if (guess >= 0) scores->counts[guess].guesses++;
    if (!scores->top_k) return LACE_OK;

    const float truth_score = class_score(scores, outputs, label);
    scores->nll += weight * surprise(truth_score);
    if (in_top(scores, outputs, label)) scores->top_hits += weight;
    if (scores->confusion && guess >= 0) scores->confusion[label * scores->classes + guess]++;
    if (scores->tree.nodes && guess >= 0) score_levels(scores, outputs, label, weight);
    if (sample < 0) return LACE_OK;
    if (guess >= 0 && guess != label)
        note_mistake(scores, (lace_mistake){sample, label, guess, truth_score,
                                            class_score(scores, outputs, guess)});
    if (scores->classes != 2) return LACE_OK;
    LACE_RESERVE(scores->ranked, scores->ranked_capacity, scores->ranked_count + 1);
    scores->ranked[scores->ranked_count++] =
        (lace_ranked_item){class_score(scores, outputs, 1), (float)weight, label == 1};
    return LACE_OK;
}

static int64_t *lacking_counts(const lace_scores *scores, int32_t place) {
    return scores->lacking.counts +
           (int64_t)place * (1 + (scores->confusion ? scores->classes : 0));
}

/* The label is a cloud's id, one of the data's further classes, or a bare number. */
static lace_status find_lacking(lace_scores *scores, int32_t label) {
    lace_lacking_classes *lacking = &scores->lacking;
    const int32_t known = lacking->names.count;
    if (known > 0 && label == lacking->last_label) return LACE_OK;
    char number[sizeof "-2147483648"];
    (void)snprintf(number, sizeof number, "%d", label < 0 ? lace_lacking(label) : label);
    const lace_names *unknown = &scores->dataset->unknown;
    const bool named = label >= 0 && label - scores->classes < unknown->count;
    const char *name = named ? unknown->items[label - scores->classes] : number;
    LACE_TRY(lace_names_add(&lacking->names, name, strlen(name), &lacking->last_place));
    lacking->last_label = label;
    if (lacking->last_place < known) return LACE_OK;
    const int64_t width = 1 + (scores->confusion ? scores->classes : 0);
    LACE_RESERVE(lacking->counts, lacking->capacity, (known + 1) * width);
    memset(lacking_counts(scores, known), 0, (size_t)width * sizeof *lacking->counts);
    return LACE_OK;
}

/* The model gives such a class no probability, and whatever it guesses is wrong. */
static lace_status score_lacking(lace_scores *scores, const float *outputs, int32_t label,
                                 double weight) {
    const int32_t guess = lace_best_class(outputs, scores->outputs);
    scores->loss += weight * item_loss(scores, outputs, NULL, -1);
    scores->nll += weight * surprise(0);
    if (guess >= 0) scores->counts[guess].guesses++;
    LACE_TRY(find_lacking(scores, label));
    int64_t *counts = lacking_counts(scores, scores->lacking.last_place);
    counts[0]++;
    if (scores->confusion && guess >= 0) counts[1 + guess]++;
    return LACE_OK;
}

static void score_targets(lace_scores *scores, const float *outputs, const float *targets,
                          double weight) {
    scores->loss += weight * item_loss(scores, outputs, targets, -1);
    for (int32_t c = 0; c < scores->outputs; c++) {
        const double error = (double)outputs[c] - targets[c];
        scores->squares += weight * error * error / scores->outputs;
    }
}

lace_status lace_scores_add(lace_scores *scores, const lace_answers *answers) {
    scores->samples += answers->samples;
    scores->dropped += answers->dropped;
    if (answers->missed) { /* they count against recall and IoU, but have no loss */
        scores->counts[1].truths += answers->missed;
        if (scores->confusion) scores->confusion[scores->classes] += answers->missed;
    }
    for (int64_t row = 0; row < answers->rows; row++) {
        const float *outputs = answers->values + row * scores->outputs;
        const double weight = answers->weights ? answers->weights[row] : 1;
        /* Named targets that are missing have no weight. */
        const int32_t label =
            answers->targets ? -(scores->info->labels && weight == 0) : answers->labels[row];
        scores->ignored += label == -1;
        if (label == -1 || label == LACE_CONTEXT_LABEL) continue;
        scores->items++;
        scores->weight += weight;
        if (answers->targets)
            score_targets(scores, outputs, answers->targets + row * scores->outputs, weight);
        else if (label < 0 || label >= scores->classes)
            LACE_TRY(score_lacking(scores, outputs, label, weight));
        else
            LACE_TRY(
                score_label(scores, outputs, label, weight,
                            answers->kind == LACE_ROW_PER_SAMPLE ? answers->indices[row] : -1));
    }
    return LACE_OK;
}

lace_status lace_scores_begin(lace_scores *scores, const lace_run_options *run,
                              const lace_dataset *dataset, int32_t loss, int32_t top_k) {
    const lace_loss_info *info = lace_model_loss(dataset->model, loss);
    const lace_output_info *output = lace_model_output(dataset->model, info->output);
    *scores = (lace_scores){.dataset = dataset,
                            .info = info,
                            .names = lace_dataset_classes(dataset, info->output),
                            .per_sample = output->rows == LACE_ROWS_SAMPLES,
                            .targets = lace_dataset_has_targets(dataset, loss),
                            .outputs = output->channels,
                            .classes = lace_class_count(output->channels),
                            .top_k = top_k,
                            .probabilities = lace_gives_probabilities(output)};
    LACE_NEW(scores->counts, scores->classes);
    if (top_k && scores->classes <= MOST_CONFUSION_CLASSES)
        LACE_NEW(scores->confusion, scores->classes * scores->classes);
    if (top_k && scores->probabilities && info->output == 0) {
        LACE_TRY(lace_class_tree_open(run, dataset, &scores->tree));
        LACE_NEW(scores->level_hits, scores->tree.depth + 1);
        LACE_NEW(scores->level_best, 2 * (scores->tree.depth + 1));
    }
    return LACE_OK;
}

void lace_scores_free(lace_scores *scores) {
    lace_free(scores->counts);
    lace_free(scores->confusion);
    lace_names_free(&scores->lacking.names);
    lace_free(scores->lacking.counts);
    lace_class_tree_free(&scores->tree);
    lace_free(scores->level_hits);
    lace_free(scores->level_best);
    lace_free(scores->ranked);
    *scores = (lace_scores){0};
}

static double mean(const lace_scores *scores, double sum) {
    return scores->weight != 0 ? sum / scores->weight : NAN;
}

double lace_scores_loss(const lace_scores *scores) { return mean(scores, scores->loss); }

double lace_scores_accuracy(const lace_scores *scores) {
    return scores->targets ? NAN : mean(scores, scores->hits);
}

static int by_score(const void *a, const void *b) {
    return LACE_COMPARE(((const lace_ranked_item *)a)->score, ((const lace_ranked_item *)b)->score);
}

/* The weighted chance that a positive scores above a negative, ties counting half. */
static double area_under_roc(lace_ranked_item *items, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (isnan(items[i].score)) return NAN;
    qsort(items, count, sizeof *items, by_score);
    double negatives = 0, positives = 0, area = 0;
    for (int64_t first = 0, end = 0; first < count; first = end) {
        double tied[2] = {0, 0};
        for (; end < count && items[end].score == items[first].score; end++)
            tied[items[end].positive] += items[end].weight;
        area += tied[1] * (negatives + tied[0] / 2);
        negatives += tied[0];
        positives += tied[1];
    }
    return negatives * positives != 0 ? area / (negatives * positives) : NAN;
}

static lace_status write_classes(const lace_scores *scores, json_t *result) {
    json_t *names = NULL, *ious = NULL;
    LACE_TRY(lace_put_figure(result, "miou", NAN)); /* keeps its place above the long lists */
    LACE_TRY(lace_put_array(result, "classes", &names));
    LACE_TRY(lace_put_object(result, "iou", &ious));
    double sum = 0;
    int32_t present = 0;
    for (int32_t c = 0; c < scores->classes; c++) {
        const lace_class_counts *counts = &scores->counts[c];
        const char *name = scores->names->items[c];
        LACE_TRY(lace_json_append(names, json_string(name)));
        if (!counts->truths && !counts->guesses) continue;
        const double iou =
            (double)counts->hits / (double)(counts->truths + counts->guesses - counts->hits);
        LACE_TRY(lace_put_figure(ious, name, iou));
        sum += iou;
        present++;
    }
    for (int32_t c = 0; c < scores->lacking.names.count; c++, present++) {
        const char *name = scores->lacking.names.items[c];
        LACE_TRY(lace_json_append(names, json_string(name)));
        LACE_TRY(lace_put_figure(ious, name, 0));
    }
    return lace_put_figure(result, "miou", present ? sum / present : NAN);
}

/* A class that is never guessed has no precision, and one that never occurs no recall. */
static lace_status write_precision_and_recall(const lace_scores *scores, json_t *result) {
    json_t *precisions = NULL, *recalls = NULL;
    LACE_TRY(lace_put_object(result, "precision", &precisions));
    LACE_TRY(lace_put_object(result, "recall", &recalls));
    for (int32_t c = 0; c < scores->classes; c++) {
        const lace_class_counts *counts = &scores->counts[c];
        const char *name = scores->names->items[c];
        const double hits = (double)counts->hits;
        if (counts->guesses)
            LACE_TRY(lace_put_figure(precisions, name, hits / (double)counts->guesses));
        if (counts->truths) LACE_TRY(lace_put_figure(recalls, name, hits / (double)counts->truths));
    }
    for (int32_t c = 0; c < scores->lacking.names.count; c++)
        LACE_TRY(lace_put_figure(recalls, scores->lacking.names.items[c], 0));
    return LACE_OK;
}

static lace_status write_lacking(const lace_scores *scores, json_t *result) {
    json_t *counts = NULL;
    LACE_TRY(lace_put_object(result, "lacking", &counts));
    for (int32_t c = 0; c < scores->lacking.names.count; c++)
        LACE_TRY(
            lace_put_count(counts, scores->lacking.names.items[c], *lacking_counts(scores, c)));
    return LACE_OK;
}

/* Classes that the model lacks come last, and are never guessed. */
static lace_status write_confusion(const lace_scores *scores, json_t *result) {
    const int32_t own = scores->classes, all = own + scores->lacking.names.count;
    if (!scores->confusion || all > MOST_CONFUSION_CLASSES) return LACE_OK;
    json_t *rows = NULL;
    LACE_TRY(lace_put_array(result, "confusion", &rows));
    for (int32_t truth = 0; truth < all; truth++) {
        const int64_t *cells = truth < own ? scores->confusion + (int64_t)truth * own
                                           : lacking_counts(scores, truth - own) + 1;
        json_t *row = json_array();
        LACE_TRY(lace_json_append(rows, row));
        for (int32_t guess = 0; guess < all; guess++)
            LACE_TRY(lace_json_append(row, json_integer(guess < own ? cells[guess] : 0)));
    }
    return LACE_OK;
}

static lace_status write_levels(const lace_scores *scores, json_t *result) {
    json_t *levels = NULL;
    LACE_TRY(lace_put_array(result, "level_accuracy", &levels));
    for (int32_t depth = 1; depth <= scores->tree.depth; depth++)
        LACE_TRY(lace_json_append(levels, lace_figure(mean(scores, scores->level_hits[depth]))));
    return LACE_OK;
}

lace_status lace_scores_write(lace_scores *scores, json_t *result) {
    LACE_TRY(lace_put_count(result, "scored", scores->items));
    if (scores->dropped) LACE_TRY(lace_put_count(result, "dropped", scores->dropped));
    if (scores->ignored) LACE_TRY(lace_put_count(result, "ignored", scores->ignored));
    if (scores->lacking.names.count) LACE_TRY(write_lacking(scores, result));
    LACE_TRY(lace_put_figure(result, "loss", lace_scores_loss(scores)));
    if (scores->targets)
        return lace_put_figure(result, "rmse", sqrt(mean(scores, scores->squares)));

    LACE_TRY(lace_put_figure(result, "accuracy", lace_scores_accuracy(scores)));
    if (scores->probabilities) LACE_TRY(lace_put_figure(result, "nll", mean(scores, scores->nll)));
    if (scores->classes > scores->top_k || scores->top_k_asked) {
        LACE_TRY(lace_put_count(result, "top_k", scores->top_k));
        LACE_TRY(lace_put_figure(result, "top_k_error", 1 - mean(scores, scores->top_hits)));
    }
    if (scores->ranked_count)
        LACE_TRY(
            lace_put_figure(result, "auc", area_under_roc(scores->ranked, scores->ranked_count)));
    if (scores->tree.nodes) LACE_TRY(write_levels(scores, result));
    LACE_TRY(write_classes(scores, result));
    if (!scores->per_sample) LACE_TRY(write_precision_and_recall(scores, result));
    return write_confusion(scores, result);
}
