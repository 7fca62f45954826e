/* Figures that the results of several runs give. */
#ifndef LACE_COMMANDS_FACTS_H
#define LACE_COMMANDS_FACTS_H

#include "backend/backend.h"
#include "commands/job.h"
#include "net/model.h"

int64_t lace_learnt_parameters(const lace_model *model);
/* Such as "fp32"; NULL for the default, or an unknown one. */
const char *lace_precision_name(lace_precision precision);
/* Adds "device", "processor", "precision" and "threads". */
lace_status lace_put_device(json_t *result, const lace_device *device);

#endif
