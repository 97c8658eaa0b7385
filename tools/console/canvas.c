#include "tools/console/canvas.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"

#define ZERO_WIDTH_JOINER "\xe2\x80\x8d"
enum {
    LONGEST_TEXT_BYTES = 4096
};

void canvas_start(struct canvas *canvas, int rows, int columns)
{
    size_t count = (size_t)rows * (size_t)columns;

    *canvas = (struct canvas){rows, columns, xcalloc(count + 1, sizeof(struct cell))};
    for (size_t i = 0; i < count; i++)
        canvas->cells[i].bytes[0] = ' ';
}

void canvas_free(struct canvas *canvas)
{
    free(canvas->cells);
}

const struct cell *canvas_row(const struct canvas *canvas, int row)
{
    return canvas->cells + (size_t)row * (size_t)canvas->columns;
}

void canvas_print(const struct canvas *canvas)
{
    bool has_gap = false;

    for (int row = 0; row < canvas->rows; row++) {
        const struct cell *cells = canvas_row(canvas, row);
        int end = canvas->columns;

        while (end && strcmp(cells[end - 1].bytes, " ") == 0)
            end--;
        if (end && has_gap)
            putchar('\n');
        has_gap = !end;
        for (int column = 0; column < end; column++)
            fputs(cells[column].bytes, stdout);
        if (end)
            putchar('\n');
    }
}

struct pen pen_at(struct canvas *canvas, int row)
{
    return (struct pen){canvas, row, 0, row >= 0 && row < canvas->rows ? canvas->columns : 0};
}

int pen_room(const struct pen *pen)
{
    return pen->end - pen->column;
}

struct pen pen_split(struct pen *pen, int width)
{
    struct pen part = *pen;

    pen->column = part.end = pen->column + MIN(MAX(width, 0), pen_room(pen));
    return part;
}

static struct cell *cell_under(const struct pen *pen)
{
    return (struct cell *)canvas_row(pen->canvas, pen->row) + pen->column;
}

/* Copies the first character of valid UTF-8 text into a cell, and returns its size in bytes. */
static size_t first_character(const char *text, struct cell *cell)
{
    size_t len = 1;

    while (((unsigned char)text[len] & 0xc0) == 0x80)
        len++;
    snprintf(cell->bytes, sizeof(cell->bytes), "%.*s", (int)len, text);
    return len;
}

size_t canvas_fitting_bytes(const char *escaped, int width)
{
    size_t at = 0;

    for (struct cell cell; escaped[at];) {
        size_t len = first_character(escaped + at, &cell);

        width -= (int)text_width(cell.bytes);
        if (width < 0 && at)
            break;
        at += len;
    }
    return at;
}

void pen_put(struct pen *pen, enum style style, const char *text)
{
    char escaped[LONGEST_TEXT_BYTES];
    struct cell *last = NULL;

    text_escape(escaped, sizeof(escaped), text);

    bool is_cut = (int)text_width(escaped) > pen_room(pen);

    for (const char *at = escaped; *at;) {
        struct cell cell = {.style = (uint8_t)style};
        size_t len = first_character(at, &cell);
        int width = (int)text_width(cell.bytes);

        if (width > pen_room(pen) - is_cut)
            break;
        at += len;
        /*
         * An accent goes into the last cell. A joiner is dropped, because terminals disagree on the
         * width of joined characters.
         */
        if (!width && last && strcmp(cell.bytes, ZERO_WIDTH_JOINER) != 0 &&
            strlen(last->bytes) + len < sizeof(last->bytes))
            memcpy(last->bytes + strlen(last->bytes), cell.bytes, len + 1);
        if (width)
            last = cell_under(pen);
        for (int i = 0; i < width; i++, pen->column++)
            *cell_under(pen) = i ? (struct cell){"", cell.style} : cell;
    }
    if (is_cut && pen_room(pen))
        *cell_under(pen) = (struct cell){"…", (uint8_t)style};
    if (is_cut)
        pen->column = pen->end;
}

void pen_print(struct pen *pen, enum style style, const char *format, ...)
{
    char text[LONGEST_TEXT_BYTES];

    FORMAT_INTO(text, format);
    pen_put(pen, style, text);
}

void pen_put_right(struct pen *pen, enum style style, const char *text)
{
    pen_split(pen, pen_room(pen) - canvas_text_width(text));
    pen_put(pen, style, text);
}

void pen_put_typed(struct pen *pen, const char *text)
{
    while (*text && canvas_text_width(text) >= pen_room(pen))
        text += canvas_fitting_bytes(text, 0);
    pen_print(pen, STYLE_STRONG, "%s_", text);
}

void pen_paint(struct pen pen, enum style style)
{
    for (; pen_room(&pen); pen.column++)
        cell_under(&pen)->style = (uint8_t)style;
}

int canvas_text_width(const char *text)
{
    char escaped[LONGEST_TEXT_BYTES];

    text_escape(escaped, sizeof(escaped), text);
    return (int)text_width(escaped);
}
