/* The options of a booking string. */
#ifndef LACE_FORMATS_TMVA_TMVA_OPTIONS_H
#define LACE_FORMATS_TMVA_TMVA_OPTIONS_H

#include "base/buffer.h"
#include "base/fields.h"

typedef enum lace_tmva_option {
    LACE_TMVA_INPUT_LAYOUT,
    LACE_TMVA_LAYOUT,
    LACE_TMVA_STRATEGY,
    LACE_TMVA_LOSS,
    LACE_TMVA_INITIALISATION,
    LACE_TMVA_VALIDATION,
    LACE_TMVA_TRANSFORM,
    LACE_TMVA_TASK,
    LACE_TMVA_SEED,
    LACE_TMVA_NO_NEGATIVE_WEIGHTS,
    LACE_TMVA_PDFS,
    LACE_TMVA_OPTIONS
} lace_tmva_option;

/* Start from {0}, and free `line` whatever the result. */
typedef struct lace_tmva_options {
    lace_span values[LACE_TMVA_OPTIONS]; /* empty where absent */
    uint64_t seed;
    bool no_negative_weights, pdfs;
    lace_buffer line;
} lace_tmva_options;

lace_status lace_tmva_read_options(lace_span text, lace_tmva_options *options);
/* Enters in an "input" section how the options have a table read. */
lace_status lace_tmva_describe_table(bool no_negative_weights, json_t *input);

#endif
