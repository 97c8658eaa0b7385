/* A frame of text, apart from any terminal. All that is put on it is escaped and clipped. */
#pragma once

#include <stdint.h>

#include "base/alloc.h"

enum style {
    STYLE_PLAIN,
    STYLE_FAINT,
    STYLE_STRONG,
    STYLE_BAR,
    STYLE_CHOSEN,
    STYLE_KEY,
    STYLE_GOOD,
    STYLE_BUSY,
    STYLE_IDLE,
    STYLE_FOREIGN,
    STYLE_ALARM,
    STYLE_COUNT
};

struct cell {
    char bytes[15]; /* a character with its accents; empty in the right half of a wide one */
    uint8_t style;
};

struct canvas {
    int rows, columns;
    struct cell *cells;
};

/* Where the next text goes, and the column that it must end before. */
struct pen {
    struct canvas *canvas;
    int row, column, end;
};

void canvas_start(struct canvas *canvas, int rows, int columns);
void canvas_free(struct canvas *canvas);
const struct cell *canvas_row(const struct canvas *canvas, int row);
/* To standard output, without styles, and with one blank line for several. */
void canvas_print(const struct canvas *canvas);

struct pen pen_at(struct canvas *canvas, int row);
/* A pen for the next `width` columns, which this one then skips. */
struct pen pen_split(struct pen *pen, int width);
/* What does not fit ends in an ellipsis. */
void pen_put(struct pen *pen, enum style style, const char *text);
PRINTF_LIKE(3) void pen_print(struct pen *pen, enum style style, const char *format, ...);
void pen_put_right(struct pen *pen, enum style style, const char *text);
/* With a cursor, and without its start if it is too long. */
void pen_put_typed(struct pen *pen, const char *text);
/* Restyles all that is left of the pen's stretch. */
void pen_paint(struct pen pen, enum style style);
int pen_room(const struct pen *pen);

/* The columns that it takes once it is escaped. */
int canvas_text_width(const char *text);
/* The bytes of escaped text that fit into `width` columns, and at least one character. */
size_t canvas_fitting_bytes(const char *escaped, int width);
