/* Data as one model reads them. */
#ifndef LACE_DATASETS_DATASET_H
#define LACE_DATASETS_DATASET_H

#include "data/batcher.h"
#include "datasets/named_arrays.h"
#include "formats/format.h"

/* Start from {0}, and free it whatever the result. */
typedef struct lace_dataset {
    lace_source *source;
    /* These are set by binding. */
    lace_model *model;
    lace_encoder *encoder;
    lace_names classes;        /* of the first output, or their numbers if it names none */
    bool named;                /* it does name them */
    lace_names *later_classes; /* the same by output, for those after it */
    lace_named_list arrays;    /* its further inputs, and once they are used, its named labels */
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
/* As lace_cloud_fold for a batch of one sample, whose own arrays each copy of the field gets. */
lace_status lace_dataset_fold(const lace_dataset *dataset, lace_pool *pool, lace_batch *batch,
                              int64_t *beyond);
/* Has batchers match the labels to the model's classes. Fails unless they fit it. */
lace_status lace_dataset_use_labels(lace_dataset *dataset);
/* The same for data that are only scored, whose classes the model may lack. */
lace_status lace_dataset_score_labels(lace_dataset *dataset);
/* Whether the data seem to have labels for the model, which may yet not fit it. */
lace_status lace_dataset_has_labels(const lace_dataset *dataset, bool *has);
/* Whether a loss's labels, which are in use, are targets and not classes. */
bool lace_dataset_has_targets(const lace_dataset *dataset, int32_t loss);
/* The failure of a pass in which no label of a loss counted. */
lace_status lace_dataset_fail_all_ignored(const lace_dataset *dataset, int32_t loss);

const lace_names *lace_dataset_classes(const lace_dataset *dataset, int32_t output);
/* Whether those are names that the network gives. */
bool lace_dataset_names_classes(const lace_dataset *dataset, int32_t output);

/* The file that holds a sample. */
const char *lace_dataset_file(const lace_dataset *dataset, int64_t sample);

#endif
