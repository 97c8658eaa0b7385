/* Reads a table row by row. Its cells may be separated by commas, semicolons, tabs or blanks. */
#pragma once

#include <csv.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "base/error.h"

struct rows {
    const char *path;
    struct buffer text;
    char separator;   /* a blank stands for any run of white space */
    int decimal_mark; /* '.' or ',', or 0 if the file's numbers do not show which */
    const char *rest;
    size_t next_line;
    struct csv_parser parser;
    bool has_ended;    /* the current row is complete */
    bool met_file_end; /* the file ended before the row did */

    /* The current row. Its cells are trimmed, and empty cells at its end are left out. */
    size_t line;
    VEC(char *) cells;
    struct arena arena;
};

/* Call rows_close even if this fails. */
bool rows_open(struct rows *rows, const char *path, struct error *error);
void rows_close(struct rows *rows);
void rows_rewind(struct rows *rows);
/*
 * Reads the next row, or returns false at the end. Skips empty rows and comments, which are lines
 * of one cell that start with '#' or, as in SWF, with ';'.
 */
bool rows_next(struct rows *rows);
/* Returns "" for a column past the row's end. */
const char *rows_cell(const struct rows *rows, size_t column);
/* Puts the file and the current line before the error's text. Returns false. */
bool rows_locate_error(const struct rows *rows, struct error *error);

/* Reads a finite number. It may have a decimal point or comma, and thousands separators. */
bool rows_number(const struct rows *rows, size_t column, double *number, struct error *error);
bool rows_is_number(const struct rows *rows, size_t column);
/* Whether the cell has this heading, in any case and with any blanks, dashes and underscores. */
bool rows_is_heading(const struct rows *rows, size_t column, const char *heading);
/* Whether the cell is empty, or has a word like "NA" that means no value. */
bool rows_is_absent(const struct rows *rows, size_t column);
