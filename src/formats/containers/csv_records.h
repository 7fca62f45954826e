/* Delimited text as records of cells, whatever its separator and decimal mark. */
#ifndef LACE_FORMATS_CONTAINERS_CSV_RECORDS_H
#define LACE_FORMATS_CONTAINERS_CSV_RECORDS_H

#include "base/buffer.h"
#include "base/text.h"

/* Start from the text, line 1 and a separator; a space stands for any run of blanks. A copy of
 * `rest` and `next_line` marks a place to come back to. */
typedef struct lace_csv {
    lace_span rest;
    int64_t next_line;
    char separator;

    /* The record last read. Cells are trimmed, and lack their outer quotes. */
    int64_t line;
    bool comment; /* it starts with '#', which is not part of a cell */
    lace_span *cells;
    int32_t count, filled; /* `filled` leaves out the empty cells at its end */
    int64_t capacity;
} lace_csv;

typedef enum lace_decimal_mark { LACE_NO_MARK, LACE_POINT, LACE_COMMA } lace_decimal_mark;

/* Reads the next record that has a cell with anything in it. `count` is 0 at the end. */
lace_status lace_csv_next(lace_csv *csv);
/* Sets the separator under which the first records hold the most numbers, or which a first line
 * such as "sep=;" names. */
lace_status lace_csv_choose_separator(lace_csv *csv);
/* Cuts one line into at most `capacity` cells. The count leaves out the empty ones at its end. */
int32_t lace_csv_split(lace_span line, char separator, lace_span *cells, int32_t capacity);
/* Reads a number with either decimal mark. */
bool lace_csv_number(lace_span cell, double *value, lace_decimal_mark *mark);
/* Copies a cell to `text`, which has room for it, undoubling its quotes. */
lace_span lace_csv_unescape(lace_span cell, char *text);

#endif
