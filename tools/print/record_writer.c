#include "tools/print/record_writer.h"

#include <ctype.h>
#include <string.h>

#include "base/lists.h"
#include "base/text.h"

enum {
    FIELD_MOST_BYTES = 4096
};

/*
 * The full-width forms of these characters count too, because East Asian spreadsheets accept them.
 */
static bool starts_formula(const char *text)
{
    return strchr("=+-@", *text) ||
           (strncmp(text, "\xef\xbc", 2) == 0 && strchr("\x9d\x8b\x8d\xa0", text[2]));
}

/*
 * A spreadsheet evaluates a cell that starts like a formula, quoted or not, so such a cell gets a '
 * in front. Some spreadsheets split lines at semicolons, so a cell can also start after one.
 */
static void print_csv_text(const char *text)
{
    char shown[FIELD_MOST_BYTES];
    bool at_start = true;

    text_escape(shown, sizeof(shown), text);

    const char *quote = strpbrk(shown, ",;\" ") ? "\"" : "";

    fputs(quote, stdout);
    for (const char *at = shown; *at; at++) {
        if (at_start && starts_formula(at))
            putchar('\'');
        if (*at == '"')
            putchar('"');
        putchar(*at);
        at_start = *at == ';' || (at_start && strchr("\" ", *at));
    }
    fputs(quote, stdout);
}

static const char *cell_text(struct arena *arena, const json_t *value, enum record_writer_form form)
{
    if (json_is_integer(value))
        return arena_printf(arena, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    if (json_is_real(value))
        return arena_printf(arena, "%.*f", form == RECORD_WRITER_CSV ? 6 : 3,
                            json_real_value(value));
    return json_is_string(value) ? json_string_value(value) : form == RECORD_WRITER_CSV ? "" : "-";
}

void record_writer_start(struct record_writer *writer, enum record_writer_form form,
                         const char *columns)
{
    struct arena arena = {0};
    char *headings = arena_strdup(&arena, columns);

    *writer = (struct record_writer){form, columns};
    for (char *at = headings; *at; at++) {
        if (form == RECORD_WRITER_CSV && *at != '>')
            putchar(*at == ' ' ? ',' : *at);
        *at = (char)toupper((unsigned char)*at);
    }
    if (form == RECORD_WRITER_CSV)
        putchar('\n');
    else if (form == RECORD_WRITER_TABLE)
        table_start(&writer->table, headings);
    arena_free(&arena);
}

void record_writer_add(struct record_writer *writer, json_t *row)
{
    const char *rest = writer->columns;
    struct arena arena = {0};

    if (writer->form == RECORD_WRITER_JSON) {
        json_print_item(writer->rows++, row);
        return;
    }
    for (struct list_item column; list_next(&rest, &column);) {
        bool is_number = *column.text == '>';
        const char *key = arena_copy(&arena, column.text + is_number, column.len - is_number);
        const char *text = cell_text(&arena, json_object_get(row, key), writer->form);

        if (writer->form == RECORD_WRITER_TABLE)
            table_cell(&writer->table, "%s", text);
        else if (is_number)
            fputs(text, stdout);
        else
            print_csv_text(text);
        if (writer->form == RECORD_WRITER_CSV)
            putchar(*rest ? ',' : '\n');
    }
    json_decref(row);
    arena_free(&arena);
}

void record_writer_finish(struct record_writer *writer)
{
    if (writer->form == RECORD_WRITER_JSON)
        json_end_list(writer->rows);
    else if (writer->form == RECORD_WRITER_TABLE)
        table_print(&writer->table);
}
