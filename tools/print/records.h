/* Rows of named values, printed as a table, as CSV or as JSON. */
#pragma once

#include "tools/print/json.h"
#include "tools/print/table.h"

enum sheet_form {
    SHEET_TABLE,
    SHEET_CSV,
    SHEET_JSON
};

struct sheet {
    enum sheet_form form;
    const char *columns; /* as a table's headings, but in small letters; '>' marks a number */
    size_t rows;
    struct table table;
};

void sheet_start(struct sheet *sheet, enum sheet_form form, const char *columns);
/* Takes over an object with texts, numbers or null for the columns. JSON also gets its other
 * fields. */
void sheet_add(struct sheet *sheet, json_t *row);
void sheet_finish(struct sheet *sheet);
