/* Writing predictions row by row, as CSV or safetensors. */
#ifndef LACE_COMMANDS_PREDICTIONS_H
#define LACE_COMMANDS_PREDICTIONS_H

#include "commands/sweep.h"
#include "datasets/class_tree.h"
#include "formats/containers/safetensors.h"

typedef struct lace_prediction {
    int64_t sample;
    int64_t row;         /* for a row per input row: its place in the file */
    const int32_t *site; /* for a row per site: its coordinates */
    const double *place; /* for a point of a cloud: x, y and z */
    const float *values;
} lace_prediction;

/* Start from {0}, and free it whatever the result. */
typedef struct lace_predictions {
    const lace_predict_options *options;
    const lace_sweep *sweep;
    lace_writer *writer; /* or NULL, for the caller's `write` */
    bool binary, classifies;
    int64_t rows;
    lace_buffer pending;
    lace_buffer coords; /* a second tensor, for a row per site */
    lace_stored_tensor tensors[2];
    lace_safetensors_stream stream;
    lace_class_tree tree;
    int32_t *nodes, node_count;
} lace_predictions;

lace_status lace_predictions_open(lace_predictions *out, const lace_predict_options *options,
                                  const lace_sweep *sweep);
lace_status lace_predictions_add(lace_predictions *out, const lace_prediction *prediction);
lace_status lace_predictions_commit(lace_predictions *out);
void lace_predictions_free(lace_predictions *out);

#endif
