/* Data as one model reads them. */
#ifndef LACE_DATASETS_DATASET_H
#define LACE_DATASETS_DATASET_H

#include "data/batcher.h"
#include "formats/format.h"
#include "net/model.h"

/* Start from {0}, and free it whatever the result. */
typedef struct lace_dataset {
    lace_source *source;
    /* These are set by binding. */
    lace_model *model;
    lace_encoder *encoder;
    lace_names classes; /* the model's, or its outputs' numbers if it names none */
    bool named;         /* it does name them */
    /* The rest is set by using the labels. */
    bool labelled;
    lace_class_map class_map;
    lace_names unknown; /* classes that the model lacks: label classes.count + k is the k-th */
} lace_dataset;

/* `network` may be NULL. `training` chooses between the halves of data that have two. */
lace_status lace_dataset_open(const lace_open_options *reading, const char *path,
                              const json_t *network, bool training, lace_dataset *dataset);
lace_status lace_dataset_bind(lace_dataset *dataset, const lace_model *model);
/* Opens and binds data to be tested. */
lace_status lace_dataset_open_for(const lace_open_options *reading, const char *path,
                                  const lace_model *model, lace_dataset *dataset);
void lace_dataset_free(lace_dataset *dataset);

lace_status lace_dataset_batcher(const lace_dataset *dataset, int threads, lace_batcher **batcher);
/* Has batchers match the labels to the model's classes. Fails unless they fit it. */
lace_status lace_dataset_use_labels(lace_dataset *dataset);
/* The same for data that are only scored, whose classes the model may lack. */
lace_status lace_dataset_score_labels(lace_dataset *dataset);
/* The failure of a pass in which no label counted. */
lace_status lace_dataset_fail_all_ignored(const lace_dataset *dataset);

/* The file that holds a sample. */
const char *lace_dataset_file(const lace_dataset *dataset, int64_t sample);

#endif
