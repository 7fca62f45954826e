/* Predicting on samples held in memory.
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

/* A CUDA stream to work on, and where to get GPU memory for it. */
typedef struct lace_gpu_access {
    size_t size;
    void *stream;
    /* On a 256-byte boundary, or NULL on failure. Without these two, cudaMalloc is used. */
    void *(*allocate)(void *context, size_t bytes);
    void (*release)(void *context, void *memory);
    void *context;
} lace_gpu_access;

/* Where and how to compute. Functions take NULL for all the defaults. */
typedef struct lace_compute {
    size_t size;
    lace_device_kind device;
    lace_precision precision;
    int32_t threads; /* 0: as many as the process may use */
    int32_t gpu;     /* which GPU, from 0 */
    uint64_t seed;   /* of dropout, random pools, shuffling and augmentation */
} lace_compute;

/* What a program that embeds lacenet lets a session, a trainer or a graph use. */
typedef struct lace_resources {
    size_t size;
    /* Views on the GPU are read and written in the order of this stream; NULL for the default. */
    const lace_gpu_access *gpu_access;
    size_t memory_limit; /* in bytes, on the host and the GPU together; 0 for none */
} lace_resources;

/* A named matrix in the caller's memory. A row's values are next to each other. */
typedef struct lace_view {
    const char *name;
    void *data;
    lace_array_type type;
    int64_t rows;
    int32_t columns;
    int64_t stride; /* bytes from one row to the next; 0 for no gaps */
    bool on_gpu;
    bool lent; /* set where a call lent `data`, so that the next one lends afresh */
} lace_view;

/* Samples. Give `coords`, or `points`, or neither for a dense batch whose features are
 * [samples, field..., channels]; all three are in host memory. Or give `views` in their place.
 * Rows may come in any order; rows of one site are averaged. */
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

    /* By name: "features" and "coords"; or for a session, raw points as "xyz" and the attributes
     * of the model's signature. Then the network's other inputs, and its losses' labels. */
    const lace_view *views;
    int32_t view_count;
    /* For raw points of several samples: [samples + 1], where each begins. On the host. */
    const int64_t *offsets;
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
LACE_API lace_status lace_session_create_with(const lace_model *model, const lace_compute *compute,
                                              const lace_resources *resources,
                                              lace_session **session);
/* Fills each view, in one pass, with the output that it names (NULL for the first), with a layer's
 * active sites, or for "<name>.coords" with those sites' coordinates. An output of type INT32 gets
 * a class id for each row, or -1 where there is no answer.
 * `rows` says how many there is room for, and receives how many were written. Where `data` is NULL
 * the session lends memory, until its next call, and fills in the rest of the view.
 * Returns when the views on the host are written; those on the GPU follow on the stream. */
LACE_API lace_status lace_session_run(lace_session *session, const lace_batch *batch,
                                      lace_view *outputs, int32_t count);
/* The same for the first output, as float32 on the host. */
LACE_API lace_status lace_session_predict(lace_session *session, const lace_batch *batch,
                                          lace_output *output);
/* Gives the named layer's output: a row for each of its active sites, in coordinate order. */
LACE_API lace_status lace_session_features(lace_session *session, const lace_batch *batch,
                                           const char *layer, lace_output *output);
/* The bytes that the session holds, as `memory_limit` counts them. */
LACE_API size_t lace_session_memory(const lace_session *session);
/* Gives back all but the weights. The next call takes what it needs again. */
LACE_API void lace_session_trim(lace_session *session);
/* From any thread: the call in progress ends, before its next layer, with LACE_ERROR_INTERRUPTED.
 * Without one, nothing happens. */
LACE_API void lace_session_cancel(lace_session *session);
LACE_API void lace_session_free(lace_session *session);

#ifdef __cplusplus
}
#endif
#endif
