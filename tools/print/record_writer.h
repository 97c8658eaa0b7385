/* Prints rows of named values as a table, as CSV or as JSON. */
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
    /* The columns' keys, in lower case and separated by blanks. A leading '>' marks a number. */
    const char *columns;
    size_t rows;
    struct table table;
};

void record_writer_start(struct record_writer *writer, enum record_writer_form form,
                         const char *columns);
/*
 * Takes ownership of `row`, an object with a text, a number or null for each column. Its other
 * fields are printed only in JSON.
 */
void record_writer_add(struct record_writer *writer, json_t *row);
void record_writer_finish(struct record_writer *writer);
