/*
 * Output for people and for scripts: tables (here), JSON, CSV, menus of subcommands and a progress
 * line. Nothing in this folder talks to the broker, so the simulator can use it too.
 *
 * A table is aligned text on standard output. Its cells are escaped, so that a job's name cannot
 * send control sequences to the terminal.
 *
 * This folder may use base and proto.
 */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"

enum {
    TABLE_MOST_COLUMNS = 12
};

struct table {
    struct arena arena;
    struct buffer cells;   /* the cells in order, each ending in a NUL */
    size_t column;         /* the column of the next cell */
    bool has_unusual_text; /* some cell's width on screen may differ from its length */
    size_t column_count, widths[TABLE_MOST_COLUMNS];
    bool to_right[TABLE_MOST_COLUMNS];
};

/* Headings are separated by blanks; a leading '>' aligns that column to the right. */
void table_start(struct table *table, const char *headings);
/* Starts a table that has no headings. */
void table_start_plain(struct table *table, size_t column_count);
/* Cells fill the rows from left to right. */
PRINTF_LIKE(2) void table_cell(struct table *table, const char *format, ...);
/* These add a cell without printf, which would take most of the time for a long table. */
void table_text(struct table *table, const char *text);
void table_number(struct table *table, uint64_t number);
/* Prints the table and frees it. */
void table_print(struct table *table);
