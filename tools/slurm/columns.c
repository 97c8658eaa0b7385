#include "tools/slurm/columns.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/lists.h"
#include "base/text.h"

enum {
    MOST_WIDTH = 4096,
    WORD_WIDTH = 20
};

const struct field *columns_field_of_letter(const struct field *fields, char letter)
{
    for (; fields->header; fields++)
        if (letter && fields->letter == letter)
            return fields;
    return NULL;
}

static const struct field *field_of_word(const struct field *fields, const char *word,
                                         bool may_be_start, struct error *error)
{
    for (const struct field *field = fields; field->header; field++)
        if (list_has(field->words, word))
            return field;
    for (const struct field *field = fields; may_be_start && *word && field->header; field++)
        if (strncasecmp(field->words, word, strlen(word)) == 0)
            return field;
    error_set(error, "the field '%s' is not supported", word);
    return NULL;
}

/* Reads [.][WIDTH], where the dot aligns the column to the right. Returns the text after it. */
static const char *read_width(const char *at, struct column *column)
{
    char *rest;

    column->is_right = *at == '.';
    at += column->is_right;
    if (!isdigit((unsigned char)*at))
        return at;

    unsigned long width = strtoul(at, &rest, 10);

    column->width = (int)MIN(width, MOST_WIDTH);
    return rest;
}

static void columns_start(struct arena *arena, const char *format, struct columns *columns)
{
    *columns = (struct columns){ARENA_ARRAY(arena, struct column, strlen(format) + 1), 0, ""};
}

bool columns_from_codes(struct arena *arena, const struct field *fields, const char *format,
                        struct columns *columns, struct error *error)
{
    char *rest = arena_strdup(arena, format);

    columns_start(arena, format, columns);
    columns->prefix = strsep(&rest, "%");
    while (rest) {
        struct column *column = &columns->items[columns->count++];
        const char *code = strsep(&rest, "%"), *letter = read_width(code + (*code == '-'), column);

        column->field =
            strcmp(letter, "all") == 0 ? NULL : columns_field_of_letter(fields, *letter);
        if (!column->field)
            return FAIL(error, "the field %%%.*s is not supported", (int)strcspn(letter, " ,|"),
                        letter);
        column->suffix = letter + 1;
    }
    return true;
}

bool columns_from_words(struct arena *arena, const struct field *fields, const char *format,
                        struct columns *columns, struct error *error)
{
    columns_start(arena, format, columns);
    for (char *rest = arena_strdup(arena, format), *size; (size = strsep(&rest, ","));) {
        const char *word = strsep(&size, ":");
        struct column column = {.width = size ? 0 : WORD_WIDTH};

        if (!*(word += strspn(word, " ")))
            continue;
        if (!(column.field = field_of_word(fields, word, false, error)))
            return false;
        column.suffix = size ? read_width(size, &column) : "";
        columns->items[columns->count++] = column;
    }
    return true;
}

bool columns_of_report(struct arena *arena, const struct field *fields, const char *format,
                       struct columns *columns, struct error *error)
{
    columns_start(arena, format, columns);
    columns->is_report = true;
    for (struct list_item item; list_next(&format, &item);) {
        char *word = arena_copy(arena, item.text, item.len), *size = word;

        strsep(&size, "%");

        const struct field *field = field_of_word(fields, word, true, error);

        if (!field)
            return false;

        struct column *column = &columns->items[columns->count++];

        *column = (struct column){field, abs(field->width), .suffix = " "};
        if (size && *read_width(size + (*size == '-'), column))
            return FAIL(error, "'%.*s' is not understood; write FIELD%%WIDTH", (int)item.len,
                        item.text);
        column->is_right = size ? *size != '-' : field->width > 0;
    }
    return columns->count || FAIL(error, "name at least one field");
}

char *columns_escape(struct arena *arena, const char *text)
{
    size_t size = 4 * strlen(text) + 8;
    char *shown = arena_alloc(arena, size);

    text_escape(shown, size, text);
    return shown;
}

static void cut_to(char *text, size_t width)
{
    for (size_t len = strlen(text); text_width(text) > width; text[len] = '\0')
        while ((text[--len] & 0xc0) == 0x80)
            continue;
}

/* Escapes the delimiter in text that a user chose, where it would shift the later fields. */
static void print_delimited(const struct columns *columns, const char *text, bool is_users_text)
{
    size_t len = strlen(columns->delimiter);

    for (; *text; text++) {
        if (is_users_text && len && strncmp(text, columns->delimiter, len) == 0)
            printf("\\x%02x", (unsigned char)*text);
        else
            putchar(*text);
    }
}

static void print_cell(const struct columns *columns, const struct column *column, char *text)
{
    size_t width = (size_t)column->width;

    if (columns->delimiter) {
        print_delimited(columns, text,
                        list_has("JobName Comment Constraints WorkDir", column->field->header));
        if (columns->ends_with_delimiter || column < columns->items + columns->count - 1)
            fputs(columns->delimiter, stdout);
        return;
    }

    bool is_marked = columns->is_report && width && text_width(text) > width;

    if (width)
        cut_to(text, width - is_marked);

    int padding = width ? (int)(width - text_width(text) - is_marked) : 0;

    printf("%*s%s%s%*s%s", column->is_right ? padding : 0, "", text, is_marked ? "+" : "",
           column->is_right ? 0 : padding, "", column->suffix);
}

void columns_print_row(const struct columns *columns, cell_text *text, void *row)
{
    struct arena arena = {0};

    fputs(columns->prefix, stdout);
    for (const struct column *at = columns->items; at < columns->items + columns->count; at++)
        print_cell(
            columns, at,
            columns_escape(&arena, text ? text(&arena, row, at->field->id) : at->field->header));
    putchar('\n');
    arena_free(&arena);
}

void columns_print_header(const struct columns *columns)
{
    columns_print_row(columns, NULL, NULL);
    if (!columns->is_report || columns->delimiter)
        return;
    for (size_t i = 0; i < columns->count; i++) {
        for (int dash = 0; dash < columns->items[i].width; dash++)
            putchar('-');
        putchar(' ');
    }
    putchar('\n');
}
