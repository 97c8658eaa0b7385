/* Rows of named values, printed as a table, as CSV or as JSON. */
#pragma once

#include "tools/print/json.h"
#include "tools/print/table.h"

enum record_writer_form {
    RECORD_WRITER_TABLE,
    RECORD_WRITER_CSV,
    RECORD_WRITER_JSON
};

struct record_writer {
    enum record_writer_form form;
    const char *columns; /* as a table's headings, but in small letters; '>' marks a number */
    size_t rows;
    struct table table;
};

void record_writer_start(struct record_writer *writer, enum record_writer_form form,
                         const char *columns);
/* Takes over an object with texts, numbers or null for the columns. JSON also gets its other
 * fields. */
void record_writer_add(struct record_writer *writer, json_t *row);
void record_writer_finish(struct record_writer *writer);
