#include "tools/sim/rows.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/files.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/units.h"

#define FILE_MOST_BYTES (512 * MIB_BYTES)
enum {
    SAMPLED_LINES = 200
};

static const char *after_line(const char *line)
{
    line += strcspn(line, "\n");
    return line + (*line != '\0');
}

static bool is_comment(const char *line, char separator)
{
    line += strspn(line, " \"");
    return *line == '#' || (*line == ';' && (separator != ';' || line[1] == ' '));
}

/* Whether most lines have it outside quotes. */
static bool mostly_has(const char *text, char separator)
{
    int lines = 0, with = 0;

    for (; *text && lines < SAMPLED_LINES; text = after_line(text)) {
        size_t len = strcspn(text, "\n");
        bool is_quoted = false, has = false;

        if (is_comment(text, ' ') || strspn(text, " \t,;\"") >= len)
            continue;
        for (size_t i = 0; i < len; i++) {
            is_quoted ^= text[i] == '"';
            has |= !is_quoted && text[i] == separator;
        }
        lines++;
        with += has;
    }
    return 2 * with > lines;
}

static void take_cell(void *data, size_t size, void *context)
{
    struct rows *rows = context;
    char *cell = arena_copy(&rows->arena, size ? data : "", size);

    for (char *at; (at = strstr(cell, NO_BREAK_SPACE)); *at = ' ')
        memmove(at + 1, at + 2, strlen(at + 2) + 1);
    cell += strspn(cell, " \t");
    for (size = strlen(cell); size && isspace((unsigned char)cell[size - 1]);)
        cell[--size] = '\0';
    VEC_PUSH(rows->cells, cell);
}

static void end_row(int terminator, void *context)
{
    (void)terminator;
    ((struct rows *)context)->has_ended = true;
}

/* Whether some cell between semicolons is a number with a comma. */
static bool has_decimal_commas(const char *text)
{
    for (size_t len; *text; text += len + (text[len] != '\0')) {
        len = strcspn(text, ";\n");
        if (memchr(text, ',', len) && strspn(text, "0123456789.,\" ") == len)
            return true;
    }
    return false;
}

bool rows_open(struct rows *rows, const char *path, struct error *error)
{
    *rows = (struct rows){path, .separator = ' '};
    csv_init(&rows->parser, 0);
    if (!file_read_text(path, FILE_MOST_BYTES, &rows->text, error))
        return false;
    for (const char *each = "\t;,"; *each && rows->separator == ' '; each++)
        if (mostly_has(buffer_text(&rows->text), *each))
            rows->separator = *each;
    rows->has_decimal_commas =
        rows->separator == ';' && has_decimal_commas(buffer_text(&rows->text));
    csv_set_delim(&rows->parser, (unsigned char)rows->separator);
    rows_rewind(rows);
    return true;
}

void rows_close(struct rows *rows)
{
    csv_free(&rows->parser);
    buffer_free(&rows->text);
    VEC_FREE(rows->cells);
    arena_free(&rows->arena);
}

void rows_rewind(struct rows *rows)
{
    rows->rest = buffer_text(&rows->text);
    rows->next_line = 1;
}

static void split_at_blanks(struct rows *rows, const char *line)
{
    for (size_t len; (len = strcspn(line += strspn(line, " \t\""), " \t\"\n")); line += len)
        take_cell((void *)line, len, rows);
    rows->has_ended = true;
}

static void read_row(struct rows *rows)
{
    arena_free(&rows->arena);
    rows->cells.len = 0;
    rows->line = rows->next_line;
    for (rows->has_ended = false; !rows->has_ended && *rows->rest; rows->next_line++) {
        const char *line = rows->rest;

        rows->rest = after_line(line);
        if (rows->line == rows->next_line &&
            (*line == '\n' || is_comment(line, rows->separator) || strncmp(line, "sep=", 4) == 0))
            rows->has_ended = true;
        else if (rows->separator == ' ')
            split_at_blanks(rows, line);
        else
            csv_parse(&rows->parser, line, (size_t)(rows->rest - line), take_cell, end_row, rows);
    }
    csv_fini(&rows->parser, take_cell, end_row, rows);
    while (rows->cells.len && !*rows->cells.items[rows->cells.len - 1])
        rows->cells.len--;
}

bool rows_next(struct rows *rows)
{
    do
        read_row(rows);
    while (!rows->cells.len && *rows->rest);
    return rows->cells.len;
}

const char *rows_cell(const struct rows *rows, size_t column)
{
    return column < rows->cells.len ? rows->cells.items[column] : "";
}

bool rows_blame(const struct rows *rows, struct error *error)
{
    return FAIL(error, "%s, line %zu: %s", rows->path, rows->line, error->text);
}

static bool starts_group(const char *mark)
{
    return strspn(mark + 1, "0123456789") == 3;
}

/* The character before the fraction; 0 if it cannot be told. */
static char decimal_mark(const struct rows *rows, const char *text)
{
    const char *point = strrchr(text, '.'), *comma = strrchr(text, ',');

    if (point && comma)
        return point > comma ? '.' : ',';
    if (!comma)
        return point != strchr(text, '.') ||
                       (point && rows->has_decimal_commas && starts_group(point))
                   ? ','
                   : '.';
    if (comma != strchr(text, ','))
        return '.';
    if (!starts_group(comma) || comma - text > 3 || *text == '0' || rows->has_decimal_commas)
        return ',';
    return rows->separator == ',' ? '.' : 0;
}

bool rows_number(const struct rows *rows, size_t column, double *number, struct error *error)
{
    const char *text = rows_cell(rows, column), *at = text;
    char mark = decimal_mark(rows, text), plain[64], *end = plain;

    if (!mark)
        return FAIL(error,
                    "the comma in '%s' could mark thousands or a fraction; write it with a point, "
                    "or without",
                    text);
    for (; *at && end < plain + sizeof(plain) - 1; at++)
        if (*at == mark || !strchr(",. '", *at) || at == text || !starts_group(at))
            *end++ = (char)(*at == mark ? '.' : *at == '.' ? ',' : *at);
    *end = '\0';
    *number = strtod(plain, &end);
    return (*plain && !*end && !*at && isfinite(*number) && !strpbrk(plain, "xX")) ||
           FAIL(error, *text ? "'%.80s' is not a number" : "%sa number is missing", text);
}

bool rows_is_number(const struct rows *rows, size_t column)
{
    const char *text = rows_cell(rows, column);

    return strpbrk(text, "0123456789") && !text[strspn(text, "0123456789+-.,eE' ")];
}

bool rows_is_heading(const struct rows *rows, size_t column, const char *heading)
{
    for (const char *at = rows_cell(rows, column);; at++, heading++) {
        at += strspn(at, " _-");
        heading += *heading == '_';
        if (tolower((unsigned char)*at) != *heading || !*heading)
            return !*at && !*heading;
    }
}

bool rows_is_absent(const struct rows *rows, size_t column)
{
    return !*rows_cell(rows, column) ||
           list_has("- NA N/A #N/A null none nan inf", rows_cell(rows, column));
}
