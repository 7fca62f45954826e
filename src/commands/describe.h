/* What `info` says of each kind of thing. These add to the job's result. */
#ifndef LACE_COMMANDS_DESCRIBE_H
#define LACE_COMMANDS_DESCRIBE_H

#include "commands/job.h"

lace_status lace_describe_recipes(lace_job *job);
lace_status lace_describe_network(lace_job *job, const char *name);

#endif
