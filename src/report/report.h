/* A training run's report: one HTML file that needs no other, and has no scripts. */
#ifndef LACE_REPORT_REPORT_H
#define LACE_REPORT_REPORT_H

#include "report/scorecard.h"

typedef struct lace_report {
    const char *network, *data; /* their names */
    const json_t *result;       /* of the run */
    const json_t *history;
    const lace_model *model;
    /* The final model's scores, or NULL; and the key under which `result` has their figures. */
    const lace_scorecard *card;
    const char *scored;
} lace_report;

lace_status lace_report_write(const lace_report *report, const char *path);

/* Appends a figure with the curves of "<key>", "validation_<key>" and "test_<key>" over the epochs,
 * or nothing if the history has none of them. */
void lace_chart_write(lace_buffer *html, const json_t *history, const char *key, const char *title,
                      double factor);

#endif
