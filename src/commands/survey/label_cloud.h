/* Labelling every point of cloud files as one piece, in memory that does not grow with them. */
#ifndef LACE_COMMANDS_SURVEY_LABEL_CLOUD_H
#define LACE_COMMANDS_SURVEY_LABEL_CLOUD_H

#include "commands/survey/labelling.h"

/* One thread's. Set the first group of members and zero the rest. */
typedef struct lace_labeller {
    const lace_labelling_rules *rules;
    lace_compute compute;
    /* Called often, with how many more points have been computed, of so many in the files at hand.
     * A failure stops the work and is passed on. It may be NULL. */
    lace_status (*progress)(void *context, int64_t more, int64_t points);
    lace_status (*written)(void *context, int64_t file); /* may be NULL */
    void *context;

    lace_label_report report;
    lace_session *session;
    lace_pool pool;
} lace_labeller;

typedef struct lace_cloud_file {
    const char *path;
    const char *out; /* NULL for a file that is only context */
    bool skipped;    /* it is computed like the others, but not written */
} lace_cloud_file;

/* The files must agree in their units and attributes, and one of many samples must be alone. Of
 * context, only the points `within` the least x and y and the greatest are read. */
lace_status lace_label_clouds(lace_labeller *labeller, const lace_cloud_file *files, int64_t count,
                              const double *within);
void lace_labeller_free(lace_labeller *labeller);

#endif
