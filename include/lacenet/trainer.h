/* Training on batches held in memory. */
#ifndef LACENET_TRAINER_H
#define LACENET_TRAINER_H

#include "lacenet/session.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A trainer holds its own copy of the weights, and follows the network's "train" section. */
typedef struct lace_trainer lace_trainer;

/* `total_steps` is the length of the cosine and one-cycle schedules, and `steps_per_epoch` paces
 * the exponential one. Either may be 0 if the schedule does not need it. */
LACE_API lace_status lace_trainer_create(const lace_model *model, const lace_compute *compute,
                                         int64_t total_steps, int64_t steps_per_epoch,
                                         lace_trainer **trainer);
LACE_API lace_status lace_trainer_create_with(const lace_model *model, const lace_compute *compute,
                                              const lace_resources *resources, int64_t total_steps,
                                              int64_t steps_per_epoch, lace_trainer **trainer);
/* Runs forward, backward and the optimiser. `loss` receives the weighted sum of the network's
 * losses; pass NULL not to wait for a GPU. A batch that is refused leaves the trainer as it was. */
LACE_API lace_status lace_trainer_step(lace_trainer *trainer, const lace_batch *batch,
                                       double *loss);
/* Writes up to `capacity` of the losses, unweighted and in the signature's order, of the latest
 * step that was asked for its `loss`. Returns how many there are. */
LACE_API int32_t lace_trainer_losses(const lace_trainer *trainer, double *losses, int32_t capacity);
/* Makes a model of the weights as they now stand. */
LACE_API lace_status lace_trainer_model(lace_trainer *trainer, lace_model **model);
LACE_API void lace_trainer_free(lace_trainer *trainer);

#ifdef __cplusplus
}
#endif
#endif
