/* What the first rows of delimited text are like, by which a doubtful line is judged. */
#ifndef LACE_FORMATS_TABLES_CSV_SAMPLE_H
#define LACE_FORMATS_TABLES_CSV_SAMPLE_H

#include "base/pool.h"
#include "formats/containers/csv_records.h"

enum { LACE_CSV_SAMPLE_ROWS = 41 };

typedef struct lace_column_sample {
    int32_t numbers, fractions, words; /* cells of each sort; a fraction has a decimal mark */
    int32_t like_first;                /* cells that equal the first row's */
    lace_span first;
    double low, high;
} lace_column_sample;

/* The first row may be a header of numbers, so it is counted only if it is the only one. */
typedef struct lace_csv_sample {
    int32_t width, rows;
    bool alone;
    bool counts_up; /* some row goes up by ones */
    lace_column_sample *columns;
    lace_span first_cells[LACE_CSV_SAMPLE_ROWS];
} lace_csv_sample;

/* The cells of one record. */
typedef struct lace_csv_tally {
    int32_t numbers, fractions;
    bool sorted, counting; /* the numbers: strictly up or down; up by ones */
    double first;
} lace_csv_tally;

/* Leaves the reader where it was. Fails if no line has a number. */
lace_status lace_csv_take_sample(lace_csv *csv, lace_pool *pool, lace_csv_sample *sample);
lace_csv_tally lace_csv_tally_of(const lace_csv *csv);
bool lace_csv_column_is_numeric(const lace_csv_sample *sample, int32_t column);
/* Whether the cell is empty, or says that a value is missing, as "NA" does. */
bool lace_csv_is_missing(lace_span cell);
/* Whether a record that starts with '#' is a row whose first cell does so, as tags and colours do.
 */
bool lace_csv_is_hash_row(const lace_csv *csv, const lace_csv_sample *sample);

/* How many signs there are that the first row is the columns' names, though it holds numbers. Two
 * are enough, and one is a doubt. */
int lace_csv_header_signs(const lace_csv *csv, const lace_csv_sample *sample);

#endif
