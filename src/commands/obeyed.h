/* Making sure that no flag or setting is accepted and then ignored. */
#ifndef LACE_COMMANDS_OBEYED_H
#define LACE_COMMANDS_OBEYED_H

#include "commands/blueprint.h"

/* Holds the run's options, and the command's `own` if it has any, against the table of flags. A
 * program may share one lace_run_options between commands, so those only get a warning. */
lace_status lace_check_flags(lace_job *job, const char *command, const char *structure,
                             const void *own);
/* Warns of the run's options that the command `like` does not take, since `work` has no use for
 * them either. */
void lace_warn_of_flags(lace_job *job, const char *like, const char *work);

/* Fails if a new run of this model on this source would not read all of its "train" section. */
lace_status lace_check_training(lace_job *job, const lace_blueprint *blueprint,
                                const lace_model *model, const lace_source *source);

#endif
