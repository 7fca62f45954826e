/* What `info` says of each kind of thing. These add to the job's result. */
#ifndef LACE_API_DESCRIBE_H
#define LACE_API_DESCRIBE_H

#include "api/job.h"

lace_status lace_describe_recipes(lace_job *job);
lace_status lace_describe_network(lace_job *job, const char *name);

#endif
