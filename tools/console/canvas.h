/*
 * A frame of styled text in memory, which can be shown on a terminal or printed. Text is drawn on
 * it with a pen, which escapes control characters and clips the text.
 */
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
    /* A character in UTF-8, with its accents. It is empty in the right half of a wide character. */
    char bytes[15];
    uint8_t style;
};

struct canvas {
    int rows, columns;
    struct cell *cells;
};

/* A position on a canvas, which moves right as text is drawn. Text stops before column `end`. */
struct pen {
    struct canvas *canvas;
    int row, column, end;
};

void canvas_start(struct canvas *canvas, int rows, int columns);
void canvas_free(struct canvas *canvas);
const struct cell *canvas_row(const struct canvas *canvas, int row);
/* Prints the canvas on standard output, without styles. Runs of blank rows become one. */
void canvas_print(const struct canvas *canvas);

/* Returns a pen for a whole row. If the row is outside the canvas, the pen draws nothing. */
struct pen pen_at(struct canvas *canvas, int row);
/* Returns a pen for the next `width` columns, and moves `pen` past them. */
struct pen pen_split(struct pen *pen, int width);
/* Draws text. If it does not fit, it is cut and ends in an ellipsis. */
void pen_put(struct pen *pen, enum style style, const char *text);
PRINTF_LIKE(3) void pen_print(struct pen *pen, enum style style, const char *format, ...);
void pen_put_right(struct pen *pen, enum style style, const char *text);
/* Draws text that is being typed, and a cursor. If it is too long, its start is left out. */
void pen_put_typed(struct pen *pen, const char *text);
/* Sets the style of all cells from the pen's position to its end. */
void pen_paint(struct pen pen, enum style style);
/* Returns how many columns are left. */
int pen_room(const struct pen *pen);

/* Returns how many columns the text takes once it is escaped. */
int canvas_text_width(const char *text);
/* Returns how many bytes of escaped text fit into `width` columns: at least one character. */
size_t canvas_fitting_bytes(const char *escaped, int width);
