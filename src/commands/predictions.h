/* Writing predictions row by row, as CSV or safetensors. */
#ifndef LACE_COMMANDS_PREDICTIONS_H
#define LACE_COMMANDS_PREDICTIONS_H

#include "commands/sweep.h"
#include "datasets/class_tree.h"
#include "formats/containers/safetensors.h"

typedef struct lace_prediction {
    lace_answer_rows kind;
    int64_t sample;
    int64_t row;         /* for a row per input row: its place in the file */
    const double *place; /* for a point of a cloud: x, y and z */
    bool pointless;      /* for a sample: it has no rows */
    int32_t head;        /* for a site: whose it is, and its coordinates */
    const int32_t *site;
    const float *values; /* of all the sweep's heads, one after another */
} lace_prediction;

/* One head's part of the predictions. */
typedef struct lace_predicted {
    int32_t offset; /* in a prediction's values */
    bool classifies;
    int64_t rows;
    lace_buffer values, coords, coords_name; /* tensors that wait for those before them */
} lace_predicted;

/* Start from {0}, and free it whatever the result. */
typedef struct lace_predictions {
    const lace_predict_options *options;
    const lace_sweep *sweep;
    lace_writer *writer; /* or NULL, for the caller's `write` */
    bool binary;
    lace_predicted *heads;
    int32_t head_count, width; /* of a prediction's values */
    lace_buffer pending;
    lace_buffer last_lines; /* of samples without points, in a table of points */
    lace_stored_tensor *tensors;
    lace_safetensors_stream stream;
    lace_class_tree tree; /* of the first output */
    int32_t *nodes, node_count;
} lace_predictions;

lace_status lace_predictions_open(lace_predictions *out, const lace_predict_options *options,
                                  const lace_sweep *sweep);
lace_status lace_predictions_add(lace_predictions *out, const lace_prediction *prediction);
lace_status lace_predictions_commit(lace_predictions *out);
void lace_predictions_free(lace_predictions *out);

#endif
