/* Delimited text as records of cells, whatever its separator. */
#ifndef LACE_FORMATS_CONTAINERS_CSV_RECORDS_H
#define LACE_FORMATS_CONTAINERS_CSV_RECORDS_H

#include "base/buffer.h"
#include "formats/containers/csv_numbers.h"

/* Start from lace_csv_begin, and free `cells`. A space as separator is any run of blanks. */
typedef struct lace_csv {
    lace_span rest;
    int64_t next_line;
    char separator;

    /* The record last read. Cells are trimmed, and lack their outer quotes. */
    int64_t line;
    bool comment; /* it starts with '#', which its first cell keeps; it ends with its line */
    lace_span *cells;
    int32_t count, filled; /* `filled` leaves out the empty cells at its end */
    int64_t capacity;
} lace_csv;

/* A place to come back to. */
typedef struct lace_csv_place {
    lace_span rest;
    int64_t line;
} lace_csv_place;

static inline lace_csv_place lace_csv_here(const lace_csv *csv) {
    return (lace_csv_place){csv->rest, csv->next_line};
}

static inline void lace_csv_go_to(lace_csv *csv, lace_csv_place place) {
    csv->rest = place.rest;
    csv->next_line = place.line;
}

/* Reads the next record that has a cell with anything in it. `count` is 0 at the end. */
lace_status lace_csv_next(lace_csv *csv);
/* The separator of a line or, more surely, of the first records of a text: the one under which they
 * hold the most numbers, or else the first of ";\t|, " that parts most of them. */
char lace_csv_separator(lace_span text);
/* Starts on a text, with that separator or the one that a first line such as "sep=;" names. */
lace_csv lace_csv_begin(lace_span text);
/* Cuts one line into at most `capacity` cells. The count leaves out the empty ones at its end. */
int32_t lace_csv_split(lace_span line, char separator, lace_span *cells, int32_t capacity);
/* A column's name without its unit, as in "E [GeV]" or "x(m)"; and that unit, or an empty span. */
lace_span lace_csv_name(lace_span cell);
lace_span lace_csv_unit(lace_span cell);
/* Copies a cell to `text`, which has room for it, undoubling its quotes. */
lace_span lace_csv_unescape(lace_span cell, char *text);
/* Writes a field and its comma. What a spreadsheet would run as a formula gets an apostrophe. */
void lace_csv_put_name(lace_buffer *line, const char *name);

#endif
