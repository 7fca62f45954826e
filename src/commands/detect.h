/* `predict` and `show` for a detector: its boxes as a table, or over its scan. */
#ifndef LACE_COMMANDS_DETECT_H
#define LACE_COMMANDS_DETECT_H

#include "commands/job.h"

/* The number of the named layer or, for NULL, of the first output's that gives boxes. -1 if that
 * gives none. */
int32_t lace_model_box_layer(const lace_model *model, const char *name);

lace_status lace_predict_boxes(lace_job *job, const lace_predict_options *options,
                               const lace_model *model);
lace_status lace_show_boxes(lace_job *job, const lace_show_options *options,
                            const lace_model *model);

#endif
