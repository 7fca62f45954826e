/* Predicting and training on batches held in memory.
 * Structs begin with their own size: zero one, set `size = sizeof`, then set what you need. */
#ifndef LACENET_SESSION_H
#define LACENET_SESSION_H

#include "lacenet/model.h"

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum lace_device_kind {
    LACE_DEVICE_AUTO = 0, /* CUDA if there is a usable GPU, else the CPU */
    LACE_DEVICE_CPU = 1,
    LACE_DEVICE_CUDA = 2,
    LACE_DEVICE_REFERENCE = 3 /* plain, slow code to check the others against */
} lace_device_kind;

/* The precision of products. Sums and master weights are always float32. */
typedef enum lace_precision {
    LACE_PRECISION_DEFAULT = 0, /* the network file's, else fp32 */
    LACE_PRECISION_FP32 = 1,
    LACE_PRECISION_TF32 = 2,
    LACE_PRECISION_BF16 = 3,
    LACE_PRECISION_FP16 = 4
} lace_precision;

/* Where and how to compute. Functions take NULL for all the defaults. */
typedef struct lace_compute {
    size_t size;
    lace_device_kind device;
    lace_precision precision;
    int32_t threads; /* 0: as many as the process may use */
    int32_t gpu;     /* which GPU, from 0 */
    uint64_t seed;   /* of dropout, random pools, shuffling and augmentation */
} lace_compute;

/* A named matrix in the caller's memory. A row's values are next to each other. */
typedef struct lace_view {
    const char *name;
    void *data;
    lace_array_type type;
    int64_t rows;
    int32_t columns;
    int64_t stride; /* bytes from one row to the next; 0 for no gaps */
    bool on_gpu;
} lace_view;

/* Samples in host memory. Give `coords`, or `points`, or neither for a dense batch whose
 * features are [samples, field..., channels]. Rows may come in any order; rows of one site are
 * averaged. */
typedef struct lace_batch {
    size_t size;
    int32_t samples;
    int32_t dims;
    int32_t channels;
    int64_t coord_rows;
    const int32_t *coords; /* [coord_rows, 1 + dims], the sample's index first */
    const double *points;  /* the same layout; the site is floor(position / voxel) */
    double voxel;
    int64_t feature_rows;
    const float *features; /* [feature_rows, channels] */

    /* For training: one label, or one row of targets, for each row that prediction gives. */
    int64_t label_rows;
    const int32_t *labels; /* class numbers; -1 is ignored */
    const float *targets;  /* [label_rows, outputs], for the other losses */
    const float *weights;  /* optional, [label_rows] */
} lace_batch;

/* A row per sample if the network ends in a field of size 1, else a row per input row. */
typedef struct lace_output {
    size_t size;
    int64_t rows;
    int32_t channels;
    /* Owned by the session, and valid until its next call. */
    const float *values;   /* [rows, channels] */
    const int32_t *coords; /* [rows, 1 + dims] from lace_session_features, else NULL */
} lace_output;

/* A session predicts. It holds one thread's scratch memory: give each thread its own. */
typedef struct lace_session lace_session;

LACE_API lace_status lace_session_create(const lace_model *model, const lace_compute *compute,
                                         lace_session **session);
LACE_API lace_status lace_session_predict(lace_session *session, const lace_batch *batch,
                                          lace_output *output);
/* Gives the named layer's output: a row for each of its active sites, in coordinate order. */
LACE_API lace_status lace_session_features(lace_session *session, const lace_batch *batch,
                                           const char *layer, lace_output *output);
LACE_API void lace_session_free(lace_session *session);

/* A trainer holds its own copy of the weights, and follows the network's "train" section. */
typedef struct lace_trainer lace_trainer;

/* `total_steps` is the length of the cosine and one-cycle schedules, and `steps_per_epoch` paces
 * the exponential one. Either may be 0 if the schedule does not need it. */
LACE_API lace_status lace_trainer_create(const lace_model *model, const lace_compute *compute,
                                         int64_t total_steps, int64_t steps_per_epoch,
                                         lace_trainer **trainer);
/* Runs forward, backward and the optimiser. Pass NULL for `loss` not to wait for a GPU. */
LACE_API lace_status lace_trainer_step(lace_trainer *trainer, const lace_batch *batch,
                                       double *loss);
/* Makes a model of the weights as they now stand. */
LACE_API lace_status lace_trainer_model(lace_trainer *trainer, lace_model **model);
LACE_API void lace_trainer_free(lace_trainer *trainer);

#ifdef __cplusplus
}
#endif
#endif
