/* How well an output agrees with the labels or targets of one loss. */
#ifndef LACE_REPORT_SCORES_H
#define LACE_REPORT_SCORES_H

#include "backend/operands.h"
#include "data/encoders/label_map.h"
#include "datasets/class_tree.h"
#include "report/answers.h"
#include "report/figures.h"

enum { LACE_WORST_MISTAKES = 12, LACE_DEFAULT_TOP_K = 5 };

typedef struct lace_mistake {
    int64_t sample;
    int32_t truth, guess;
    float truth_score, guess_score;
} lace_mistake;

typedef struct lace_class_counts {
    int64_t truths, guesses, hits;
} lace_class_counts;

/* True classes that the model lacks. */
typedef struct lace_lacking_classes {
    lace_names names;
    /* For each: how many items it has, and where a confusion matrix is kept, how many of each
     * guess. */
    int64_t *counts, capacity;
    int32_t last_label, last_place;
} lace_lacking_classes;

typedef struct lace_ranked_item {
    float score, weight;
    bool positive;
} lace_ranked_item;

/* Start from {0}, and free it whatever the result. An item is a labelled sample or row. */
typedef struct lace_scores {
    const lace_dataset *dataset;
    const lace_loss_info *info;
    const lace_names *names; /* of its output's classes */
    bool per_sample, targets;
    int32_t outputs, classes, top_k;
    bool top_k_asked;   /* it is then given for so few classes too */
    bool probabilities; /* the outputs are the classes' */

    int64_t samples, items, dropped, ignored;
    /* Sums over the items, weighted. */
    double weight, loss, nll, squares, hits, top_hits;
    lace_class_counts *counts; /* [classes] */
    int64_t *confusion;        /* [truth, guess]; NULL if there are very many classes */
    lace_lacking_classes lacking;
    lace_class_tree tree;
    double *level_hits; /* by depth */
    int32_t *level_best;
    lace_ranked_item *ranked; /* of two classes, for the ROC curve */
    int64_t ranked_count, ranked_capacity;
    lace_mistake worst[LACE_WORST_MISTAKES]; /* the worst first */
    int32_t worst_count;
} lace_scores;

/* With `top_k` 0, only the loss and accuracy are known. */
lace_status lace_scores_begin(lace_scores *scores, const lace_run_options *run,
                              const lace_dataset *dataset, int32_t loss, int32_t top_k);
lace_status lace_scores_add(lace_scores *scores, const lace_answers *answers);
void lace_scores_free(lace_scores *scores);

/* NaN where they do not apply. */
double lace_scores_loss(const lace_scores *scores);
double lace_scores_accuracy(const lace_scores *scores);
/* Adds every figure that applies to `result`. */
lace_status lace_scores_write(lace_scores *scores, json_t *result);

/* The class that a row of outputs stands for; -1 if they are not numbers. */
int32_t lace_best_class(const float *outputs, int32_t count);
/* That class, and its probability if the outputs are such. */
lace_point_answer lace_answer_of(const float *outputs, int32_t count);
/* Whether the output's values are its classes' probabilities; and the same for a model's first. */
bool lace_gives_probabilities(const lace_output_info *output);
bool lace_model_gives_probabilities(const lace_model *model);

#endif
