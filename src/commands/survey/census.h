/* What `info` says of clouds and meshes. */
#ifndef LACE_COMMANDS_SURVEY_CENSUS_H
#define LACE_COMMANDS_SURVEY_CENSUS_H

#include "commands/job.h"

/* Adds to the job's result the totals of all the source's samples. LAS and LAZ are not held whole.
 */
lace_status lace_put_census(lace_job *job, const lace_source *source);

#endif
