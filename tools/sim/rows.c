#include "tools/sim/rows.h"

#include <ctype.h>
#include <fnmatch.h>
#include <math.h>
#include <string.h>

#include "base/lists.h"
#include "base/os/files.h"
#include "base/parse/units.h"
#include "base/text.h"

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
    if (*line != '#' && *line != ';')
        return false;

    const char *second = line + 1 + strcspn(line + 1, (char[]){separator, '\n', '\0'});

    return separator == ' ' ||
           strspn(second, (char[]){separator, '"', '\0'}) == strcspn(second, "\n");
}

/* Whether most of the first lines have the separator outside quotes. */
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
    VEC_PUSH(rows->cells, text_trim(cell));
}

static void end_row(int terminator, void *context)
{
    (void)terminator;
    ((struct rows *)context)->has_ended = true;
}

static bool starts_group(const char *mark)
{
    return strspn(mark + 1, "0123456789") == 3;
}

/* Returns the decimal mark that this number must be using, or 0 if the number does not show it. */
static int own_decimal_mark(const char *text)
{
    const char *first = strpbrk(text, ".,"), *last = first;

    for (const char *next; last && (next = strpbrk(last + 1, ".,"));)
        last = next;
    if (!first || (first != last && !starts_group(first)))
        return 0;
    if (first != last)
        return *first != *last ? *last : *last == '.' ? ',' : '.';
    return !starts_group(last) || last - text > 3 || *text == '0' ? *last : '\0';
}

/* Reads the whole file once to find its decimal mark. Fails if a quote is never closed. */
static bool scan_file(struct rows *rows, struct error *error)
{
    bool has_points = false, has_commas = false, is_quoted = false;
    const char *start = NULL;

    for (rows_rewind(rows); *rows->rest && (start = rows->rest) && rows_next(rows);) {
        for (size_t i = 0; i < rows->cells.len; i++) {
            int mark = rows_is_number(rows, i) ? own_decimal_mark(rows_cell(rows, i)) : '\0';

            has_points |= mark == '.';
            has_commas |= mark == ',';
        }
    }
    for (; start && rows->met_file_end && *start; start++)
        is_quoted ^= *start == '"';
    if (is_quoted && !FAIL(error, "a quote is not closed"))
        return rows_locate_error(rows, error);
    rows->decimal_mark = has_points == has_commas ? '\0' : has_points ? '.' : ',';
    rows_rewind(rows);
    return true;
}

bool rows_open(struct rows *rows, const char *path, struct error *error)
{
    *rows = (struct rows){path, .separator = ' '};
    csv_init(&rows->parser, 0);
    if (!file_read_text(path, FILE_MOST_BYTES, &rows->text, error))
        return fnmatch("*.gz", path, 0) == 0 &&
               FAIL(error, "%s is compressed; unpack it with gunzip", path);
    for (const char *each = "\t;,"; *each && rows->separator == ' '; each++)
        if (mostly_has(buffer_text(&rows->text), *each))
            rows->separator = *each;
    csv_set_delim(&rows->parser, (unsigned char)rows->separator);
    return scan_file(rows, error);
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
    rows->met_file_end = !rows->has_ended;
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

bool rows_locate_error(const struct rows *rows, struct error *error)
{
    return FAIL(error, "%s, line %zu: %s", rows->path, rows->line, error->text);
}

/* Returns the number's decimal mark, or 0 if it is ambiguous. In a CSV file a point is assumed. */
static int decimal_mark(const struct rows *rows, const char *text)
{
    const char *mark = strpbrk(text, ".,");

    if (!mark || own_decimal_mark(text))
        return mark ? own_decimal_mark(text) : '.';
    if (rows->decimal_mark)
        return rows->decimal_mark;
    return rows->separator == ',' || (*mark == '.' && rows->separator != ';') || !starts_group(mark)
               ? '.'
               : '\0';
}

bool rows_number(const struct rows *rows, size_t column, double *number, struct error *error)
{
    const char *text = rows_cell(rows, column), *at = text;
    int mark = decimal_mark(rows, text);
    char plain[64], *end = plain;

    if (!mark)
        return FAIL(error,
                    "'%.80s' could have thousands or a fraction; write it without the mark, or "
                    "with another digit",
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
        at += strspn(at, " _-#");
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
