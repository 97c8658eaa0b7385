/* A table as people save it: with commas, semicolons, tabs or blanks between the cells. */
#pragma once

#include <csv.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "base/error.h"

struct rows {
    const char *path;
    struct buffer text;
    char separator;   /* a blank stands for any run of white space */
    int decimal_mark; /* as its numbers show it; 0 if they do not */
    const char *rest;
    size_t next_line;
    struct csv_parser parser;
    bool has_ended, met_file_end; /* the row: at all, and only where the file did */

    /* The present row. Its cells are trimmed, and the empty ones at its end left out. */
    size_t line;
    VEC(char *) cells;
    struct arena arena;
};

/* Close them even if this fails. */
bool rows_open(struct rows *rows, const char *path, struct error *error);
void rows_close(struct rows *rows);
void rows_rewind(struct rows *rows);
/* Passes over empty rows, and lines of one cell that start with '#' or, as in SWF, ';'. */
bool rows_next(struct rows *rows);
/* "" past the row's end. */
const char *rows_cell(const struct rows *rows, size_t column);
/* Puts the file and the present line before the error's text. Returns false. */
bool rows_blame(const struct rows *rows, struct error *error);

/* Finite, with a decimal point or comma, and perhaps with marks between the thousands. */
bool rows_number(const struct rows *rows, size_t column, double *number, struct error *error);
bool rows_is_number(const struct rows *rows, size_t column);
/* Whether the cell has this heading, in any case and with any blanks, dashes and underscores. */
bool rows_is_heading(const struct rows *rows, size_t column, const char *heading);
/* Whether it says that there is no value. */
bool rows_is_absent(const struct rows *rows, size_t column);
