/* The report of a training run or of an evaluation: one HTML file that needs no other, and has no
 * scripts. */
#ifndef LACE_REPORT_REPORT_H
#define LACE_REPORT_REPORT_H

#include "report/cloud_picture.h"
#include "report/scorecard.h"

typedef struct lace_report {
    const char *network, *data; /* their names */
    const json_t *result;       /* of the run */
    const json_t *history;      /* NULL for an evaluation */
    const lace_model *model;
    /* The final model's scores, or NULL; and the key under which `result` has their figures, or
     * NULL if they are its own. */
    const lace_scorecard *card;
    const char *scored;
    lace_cloud_picture *picture; /* of what was scored; it may be empty */
} lace_report;

lace_status lace_report_write(const lace_report *report, const char *path);

/* Appends a figure with the curves of "<key>", "validation_<key>" and "test_<key>" over the epochs,
 * or nothing if the history has none of them. */
void lace_chart_write(lace_buffer *html, const json_t *history, const char *key, const char *title,
                      double factor);

#endif
