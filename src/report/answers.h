/* What a model made of a batch. */
#ifndef LACE_REPORT_ANSWERS_H
#define LACE_REPORT_ANSWERS_H

#include <stdint.h>

typedef enum lace_answer_rows {
    LACE_ROW_PER_SAMPLE,
    LACE_ROW_PER_INPUT,
    LACE_ROW_PER_SITE /* of the layer itself */
} lace_answer_rows;

/* One output of one batch, and what the data say of it. */
typedef struct lace_answers {
    lace_answer_rows kind;
    int64_t rows;
    int32_t channels;
    const float *values;
    const int32_t *coords; /* [rows, 1 + dims], for a row per site */

    int32_t samples;
    const int64_t *indices;               /* [samples], in the source */
    const int64_t *first_row, *file_rows; /* of the input, as in lace_filled_batch */
    int64_t dropped;
    int64_t label_rows;
    const int32_t *labels;
    const float *targets, *weights;
    int64_t missed; /* true sites that the output does not have */
} lace_answers;

#endif
