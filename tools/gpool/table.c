#include "tools/gpool/table.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

enum {
    CELL_MOST_BYTES = 4096,
    GAP = 2
};

void table_start_plain(struct table *table, size_t column_count)
{
    *table = (struct table){.column_count = column_count};
}

void table_start(struct table *table, const char *headings)
{
    table_start_plain(table, 1);
    for (const char *at = headings; *at; at++)
        table->column_count += *at == ' ';
    for (char *rest = arena_strdup(&table->arena, headings); rest;) {
        const char *heading = strsep(&rest, " ");

        table->to_right[table->cells.len] = *heading == '>';
        table_cell(table, "%s", heading + (*heading == '>'));
    }
}

void table_cell(struct table *table, const char *format, ...)
{
    char raw[CELL_MOST_BYTES], shown[CELL_MOST_BYTES];
    size_t *width = &table->widths[table->cells.len % table->column_count];
    va_list args;

    va_start(args, format);
    vsnprintf(raw, sizeof(raw), format, args);
    va_end(args);
    text_escape(shown, sizeof(shown), raw);
    *width = MAX(*width, text_width(shown));
    VEC_PUSH(table->cells, arena_strdup(&table->arena, shown));
}

void table_print(struct table *table)
{
    size_t owed = 0; /* blanks are written only before text, so that no line ends in them */

    for (size_t i = 0; i < table->cells.len; i++) {
        size_t column = i % table->column_count;
        const char *cell = table->cells.items[i];
        size_t padding = table->widths[column] - text_width(cell);

        if (table->to_right[column]) {
            owed += padding;
            padding = 0;
        }
        if (*cell) {
            printf("%*s%s", (int)owed, "", cell);
            owed = 0;
        }
        owed += padding + GAP;
        if (column + 1 == table->column_count) {
            putchar('\n');
            owed = 0;
        }
    }
    VEC_FREE(table->cells);
    arena_free(&table->arena);
}
