#include "tools/print/table.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

enum {
    CELL_MOST_BYTES = 4096,
    WRITE_BYTES = 64 * 1024,
    GAP = 2,
    ROW_MOST_BYTES = TABLE_MOST_COLUMNS * (2 * CELL_MOST_BYTES + GAP)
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

        table->to_right[table->column] = *heading == '>';
        table_cell(table, "%s", heading + (*heading == '>'));
    }
}

void table_text(struct table *table, const char *text)
{
    size_t *widest = &table->widths[table->column], len = 0;
    char shown[CELL_MOST_BYTES];

    while (text[len] >= ' ' && text[len] <= '~')
        len++;

    size_t width = len;

    if (text[len] || len >= sizeof(shown)) {
        text_escape(shown, sizeof(shown), text);
        len = strlen(text = shown);
        width = text_width(shown);
        table->has_unusual_text = true;
    }
    *widest = MAX(*widest, width);
    memcpy(buffer_extend(&table->cells, len + 1), text, len + 1);
    table->column = table->column + 1 < table->column_count ? table->column + 1 : 0;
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

/*
 * Writes one row to `out`, advances `*cell`, and returns the end of what it wrote. Padding is
 * written only in front of text, so that no line ends in blanks.
 */
static char *lay_out_row(const struct table *table, const char **cell, char *out)
{
    const char *end = table->cells.data + table->cells.len;
    size_t owed = 0;

    for (size_t column = 0; column < table->column_count && *cell < end; column++) {
        size_t len = strlen(*cell);
        size_t padding =
            table->widths[column] - (table->has_unusual_text ? text_width(*cell) : len);

        owed += table->to_right[column] ? padding : 0;
        if (len) {
            out = mempcpy((char *)memset(out, ' ', owed) + owed, *cell, len);
            owed = 0;
        }
        owed += GAP + (table->to_right[column] ? 0 : padding);
        *cell += len + 1;
    }
    *out = '\n';
    return out + 1;
}

void table_print(struct table *table)
{
    const char *cell = buffer_text(&table->cells), *end = cell + table->cells.len;
    char *out = xrealloc(NULL, WRITE_BYTES + ROW_MOST_BYTES, 1);

    while (cell < end) {
        char *at = out;

        while (cell < end && at < out + WRITE_BYTES)
            at = lay_out_row(table, &cell, at);
        fwrite(out, 1, (size_t)(at - out), stdout);
    }
    free(out);
    buffer_free(&table->cells);
    arena_free(&table->arena);
}
