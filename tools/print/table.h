/* Aligned text on standard output. Cells are escaped, so that users' text stays text. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"

enum {
    TABLE_MOST_COLUMNS = 12
};

struct table {
    struct arena arena;
    struct buffer cells;   /* each ends in a NUL */
    size_t column;         /* of the next */
    bool has_unusual_text; /* whose width is not its length */
    size_t column_count, widths[TABLE_MOST_COLUMNS];
    bool to_right[TABLE_MOST_COLUMNS];
};

/* Headings are separated by blanks; a leading '>' aligns that column to the right. */
void table_start(struct table *table, const char *headings);
/* For a table without headings. */
void table_start_plain(struct table *table, size_t column_count);
/* Cells fill the rows from left to right. */
PRINTF_LIKE(2) void table_cell(struct table *table, const char *format, ...);
/* The same without a format, which would take most of a long table's time. */
void table_text(struct table *table, const char *text);
void table_number(struct table *table, uint64_t number);
/* Also frees it. */
void table_print(struct table *table);
