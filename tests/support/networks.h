/* Whole networks and random batches for them. */
#ifndef TESTS_SUPPORT_NETWORKS_H
#define TESTS_SUPPORT_NETWORKS_H

#include "lacenet/trainer.h"
#include "net/model.h"
#include "support/testing.h"

#include <math.h>

/* The JSON may use ' for ", to be readable in C. */
lace_status create_model(const char *json, lace_model **model);
/* As create_model, with biases and norms moved off their plain initial values. */
lace_model *random_model(const char *json);
/* A copy of a model with another "train" section. */
lace_model *with_training(const lace_model *model, const char *train);

/* Labelled samples of `rows_each` rows, some of them on one site. The last sample is empty. */
lace_batch random_batch(const lace_model *model, int32_t samples, int32_t rows_each, uint64_t seed);
void free_batch(lace_batch *batch);

lace_compute compute_on(lace_device_kind device, int32_t threads);
/* Skips the test where there is no GPU. */
void need_gpu(void);

/* The model after some steps on one batch. `loss`, which may be NULL, gets the last step's. */
lace_model *trained(const lace_model *model, lace_compute compute, const lace_batch *batch,
                    int steps, double *loss);
/* The output's values, to release with lace_free. */
float *predicted(const lace_model *model, lace_compute compute, const lace_batch *batch,
                 int64_t *count);

/* The length of the difference over the length of `expected`; infinite for NaN. */
double relative_distance(const float *found, const float *expected, int64_t count);
/* The same for what training did to `before`. */
double update_distance(const lace_model *before, const lace_model *found,
                       const lace_model *expected);

#endif
