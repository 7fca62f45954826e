/* Names for columns that have none, from their number and from what all their values are like. */
#ifndef LACE_FORMATS_CLOUDS_UNNAMED_COLUMNS_H
#define LACE_FORMATS_CLOUDS_UNNAMED_COLUMNS_H

#include "formats/clouds/point_columns.h"

enum { LACE_MOST_SURVEYED = 16 };

typedef struct lace_column_survey {
    int32_t count;                      /* of the columns that are looked at */
    int32_t places[LACE_MOST_SURVEYED]; /* in the file */
    int64_t points;
    struct lace_column_facts {
        double low, high;
        bool fractions;
        int64_t vectors, unit_vectors; /* of this column with the next two; zero is no vector */
    } facts[LACE_MOST_SURVEYED];
} lace_column_survey;

/* Looks at the first of `count` columns that no option picks. False if their number alone tells. */
bool lace_survey_begin(lace_column_survey *survey, const lace_open_options *options, int32_t count);
/* `values` are those of the survey's columns. */
void lace_survey_add(lace_column_survey *survey, const double *values);
/* `counted` says that the file gives the number of its points, as PTS does. */
lace_status lace_survey_name(const lace_column_survey *survey, const char *path, bool counted,
                             lace_point_column *columns);

#endif
