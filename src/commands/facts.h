/* Figures that the results of several runs give. */
#ifndef LACE_COMMANDS_FACTS_H
#define LACE_COMMANDS_FACTS_H

#include "backend/backend.h"
#include "commands/job.h"
#include "net/model.h"

int64_t lace_learnt_parameters(const lace_model *model);
/* Adds "device", "processor", "precision" and "threads". */
lace_status lace_put_device(json_t *result, const lace_device *device);

#endif
