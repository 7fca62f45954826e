/* A network in TMVA's own terms. Weights files (tmva_read.c), booking strings (tmva_booking.c) and
 * models (tmva_export.c) become one; it becomes a model (tmva_build.c) or a file (tmva_write.c). */
#ifndef LACE_FORMATS_TMVA_TMVA_METHOD_H
#define LACE_FORMATS_TMVA_TMVA_METHOD_H

#include "formats/containers/xml.h"
#include "formats/tmva/tmva.h"

typedef enum lace_tmva_kind {
    LACE_TMVA_CONV,
    LACE_TMVA_POOL,
    LACE_TMVA_RESHAPE,
    LACE_TMVA_DENSE,
    LACE_TMVA_BATCH_NORM,
    LACE_TMVA_KINDS
} lace_tmva_kind;

typedef enum lace_tmva_task {
    LACE_TMVA_BINARY,
    LACE_TMVA_MULTICLASS,
    LACE_TMVA_REGRESSION,
    LACE_TMVA_TASKS
} lace_tmva_task;

/* The positions of a layer's matrices. */
enum { LACE_TMVA_WEIGHTS, LACE_TMVA_BIASES };
enum { LACE_TMVA_MEAN, LACE_TMVA_VARIANCE, LACE_TMVA_GAMMA, LACE_TMVA_BETA, LACE_TMVA_MATRICES };

enum {
    LACE_TMVA_IDENTITY = 0,
    LACE_TMVA_ACTIVATIONS = 8,
    LACE_TMVA_INITIALISATIONS = 6,
    LACE_TMVA_MAX_ATTRIBUTES = 8,
    LACE_TMVA_MAX_TRANSFORMS = 16,
    LACE_TMVA_MAX_PHASES = 64,
    LACE_TMVA_MAX_LAYERS = 4096
};

/* An image, or a vector of `depth` values, whose height and width are then 1. */
typedef struct lace_tmva_shape {
    int32_t depth, height, width;
    bool image;
} lace_tmva_shape;

typedef struct lace_tmva_layer {
    lace_tmva_kind kind;
    int32_t depth; /* filters, dense outputs, or the depth to reshape to */
    int32_t size[2], flattening;
    int32_t kernel[2], stride[2], padding[2];
    int32_t activation;
    double momentum, epsilon;
    double dropout;        /* the share of its inputs dropped in training */
    double *later_dropout; /* the same in each later phase; NULL if it is the same in all */
    bool fixed;            /* it stands for a `scale` or a frozen layer of lacenet's */
    lace_tmva_shape in, out;
    float *matrices[LACE_TMVA_MATRICES]; /* row after row; NULL before training */
} lace_tmva_layer;

/* y = (x - origin) * factor + offset */
typedef struct lace_tmva_scaling {
    double origin, factor, offset;
} lace_tmva_scaling;

/* One of the two is NULL. */
typedef struct lace_tmva_transform {
    lace_tmva_scaling *scalings; /* for the variables, then the targets */
    float *matrix;               /* [variables in, variables out] */
} lace_tmva_transform;

/* Start from {0}, then lace_tmva_method_begin. */
typedef struct lace_tmva_method {
    lace_tmva_task task;
    char output;           /* 'I' identity, 'S' sigmoid or 'M' softmax, after the last activation */
    lace_tmva_shape shape; /* of the input */
    lace_tmva_transform transforms[LACE_TMVA_MAX_TRANSFORMS];
    int32_t transform_count;
    lace_tmva_layer *layers;
    int32_t layer_count;
    int64_t layer_capacity;
    json_t *input, *classes, *train; /* those sections of a network; empty ones are left out */
    lace_pool pool;                  /* holds the matrices and scalings */
} lace_tmva_method;

/* How a kind of layer is written. Booking strings give the attributes in the same order. */
typedef struct lace_tmva_layer_type {
    const char *element, *word;
    struct lace_tmva_attribute {
        const char *name;
        size_t offset; /* of an int32_t in lace_tmva_layer */
    } attributes[LACE_TMVA_MAX_ATTRIBUTES + 1];
    const char *matrices[LACE_TMVA_MATRICES + 1];
} lace_tmva_layer_type;

/* A choice by its word in booking strings, its name here, and its letter in files. */
typedef struct lace_tmva_choice {
    const char *word, *name;
    char letter;
} lace_tmva_choice;

extern const lace_tmva_layer_type lace_tmva_layer_types[LACE_TMVA_KINDS];
extern const lace_tmva_choice lace_tmva_activations[LACE_TMVA_ACTIVATIONS]; /* by number */
extern const lace_tmva_choice lace_tmva_initialisations[LACE_TMVA_INITIALISATIONS];
extern const char *const lace_tmva_task_names[LACE_TMVA_TASKS];
/* The attribute, which ROOT ignores, that marks a fixed layer. */
extern const char lace_tmva_fixed_attribute[];

lace_status lace_tmva_method_begin(lace_tmva_method *method);
void lace_tmva_method_free(lace_tmva_method *method);

/* Takes the text up to the next `separator`, or all of it, off `rest`, and trims it. */
lace_span lace_tmva_cut(lace_span *rest, char separator);
/* The position of the choice with this word, or -1. */
int lace_tmva_find_word(const lace_tmva_choice *choices, int count, lace_span word);
/* The position of this name, in any case, or -1. */
int lace_tmva_find_name(lace_span word, const char *const *names, int count);
int32_t *lace_tmva_attribute_of(lace_tmva_layer *layer,
                                const struct lace_tmva_attribute *attribute);
int32_t lace_tmva_values(lace_tmva_shape shape);
/* Makes an image, if it has from 1 to INT32_MAX values. */
lace_status lace_tmva_image(int64_t depth, int64_t height, int64_t width, lace_tmva_shape *shape);
/* What the layers so far give. */
lace_tmva_shape lace_tmva_top(const lace_tmva_method *method);
/* Adds a copy of the layer with its shapes worked out, if TMVA allows it there. A 1 x 1 x W input
 * becomes a vector unless the first layer needs an image. `*added` lasts until the next call. */
lace_status lace_tmva_add_layer(lace_tmva_method *method, const lace_tmva_layer *layer,
                                lace_tmva_layer **added);
void lace_tmva_matrix_size(const lace_tmva_layer *layer, int matrix, int64_t size[2]);
/* Reads an element that must hold `size` finite numbers. */
lace_status lace_tmva_read_matrix(const lace_xml *element, const int64_t size[2], lace_pool *pool,
                                  float **values);

/* tmva_transform.c. The input's shape and the "targets" must be known. */
lace_status lace_tmva_read_transforms(const lace_xml *root, const lace_warnings *warnings,
                                      lace_tmva_method *method);
lace_status lace_tmva_book_transform(lace_span option, const lace_source *training,
                                     const lace_warnings *warnings, lace_tmva_method *method);

/* tmva_formula.c. Works out numbers, N, + - * / and brackets, and gives NaN for anything else. */
double lace_tmva_formula(lace_span text, double variables);

/* tmva_strategy.c. These fill "train", and the dropout of the layers, which must be there.
 * An empty option gives TMVA's defaults. */
lace_status lace_tmva_read_strategy(lace_span option, const lace_warnings *warnings,
                                    lace_tmva_method *method);
/* Refuses a key that is unknown, which TMVA would pass over, or given twice. */
lace_status lace_tmva_check_strategy(lace_span option);
/* `events` is the number of training events, or 0 if unknown. */
lace_status lace_tmva_read_validation(lace_span option, int64_t events, lace_tmva_method *method);
void lace_tmva_write_strategy(const json_t *train, lace_buffer *out);

/* Layers without matrices get initial weights from `seed`. */
lace_status lace_tmva_build(const lace_tmva_method *method, uint64_t seed, lace_model **model);
lace_status lace_tmva_export(const lace_model *model, lace_tmva_method *method);

#endif
