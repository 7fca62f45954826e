/* Filling in what a network leaves to its training data. */
#ifndef LACE_COMMANDS_RESOLVE_H
#define LACE_COMMANDS_RESOLVE_H

#include "commands/blueprint.h"
#include "datasets/dataset.h"

/* Opens the data that `path` names, makes a model for them, and binds them to it. The model has
 * the blueprint's weights, or initial ones. */
lace_status lace_blueprint_resolve(lace_job *job, lace_blueprint *blueprint, const char *path,
                                   bool training, lace_dataset *dataset);
/* The same, for data that are open already. */
lace_status lace_blueprint_fit(lace_job *job, lace_blueprint *blueprint, lace_dataset *dataset);
void lace_warn_of_unused_augment(lace_job *job, const lace_blueprint *blueprint,
                                 const lace_source *training);

/* Makes a model without data, with guesses for what they would give; it has no weights.
 * `channels` and `outputs` are the guesses, or 0 for the least that will do. */
lace_status lace_blueprint_sketch(const lace_blueprint *blueprint, int32_t channels,
                                  int32_t outputs, lace_model **model);

#endif
