#include "tools/gpool/table.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

enum {
    CELL_MOST_BYTES = 4096,
    WRITE_BYTES = 64 * 1024,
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

        table->to_right[table->cell_count] = *heading == '>';
        table_cell(table, "%s", heading + (*heading == '>'));
    }
}

void table_text(struct table *table, const char *text)
{
    size_t *widest = &table->widths[table->cell_count++ % table->column_count], len = 0;
    char shown[CELL_MOST_BYTES];

    while (text[len] >= ' ' && text[len] <= '~')
        len++;

    size_t width = len;

    if (text[len] || len >= sizeof(shown)) {
        text_escape(shown, sizeof(shown), text);
        len = strlen(text = shown);
        width = text_width(shown);
    }
    *widest = MAX(*widest, width);
    buffer_add(&table->cells, text, len + 1);
}

void table_number(struct table *table, uint64_t number)
{
    char digits[24] = "", *at = digits + sizeof(digits) - 1;

    do
        *--at = (char)('0' + number % 10);
    while (number /= 10);
    table_text(table, at);
}

void table_cell(struct table *table, const char *format, ...)
{
    char raw[CELL_MOST_BYTES];
    va_list args;

    va_start(args, format);
    vsnprintf(raw, sizeof(raw), format, args);
    va_end(args);
    table_text(table, raw);
}

void table_print(struct table *table)
{
    const char *cell = buffer_text(&table->cells);
    size_t owed = 0; /* blanks are written only before text, so that no line ends in them */
    struct buffer out = {0};

    for (size_t i = 0, column = 0; i < table->cell_count; i++) {
        size_t len = strlen(cell), padding = table->widths[column] - text_width(cell);

        if (table->to_right[column]) {
            owed += padding;
            padding = 0;
        }
        if (len) {
            memset(buffer_extend(&out, owed), ' ', owed);
            buffer_add(&out, cell, len);
            owed = 0;
        }
        owed += padding + GAP;
        cell += len + 1;
        if (++column == table->column_count) {
            buffer_add(&out, "\n", 1);
            owed = column = 0;
        }
        if (out.len >= WRITE_BYTES || (out.len && i + 1 == table->cell_count)) {
            fwrite(out.data, 1, out.len, stdout);
            buffer_truncate(&out, 0);
        }
    }
    buffer_free(&out);
    buffer_free(&table->cells);
    arena_free(&table->arena);
}
