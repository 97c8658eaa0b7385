/* Shows a canvas on the terminal, and reads keys from it, through ncurses. */
#pragma once

#include "base/error.h"
#include "tools/console/canvas.h"

/* A key is a Unicode character, or one of these. */
enum {
    PRESS_NONE = 0,
    PRESS_CLEAR = 'u' & 0x1f,
    PRESS_TAB = '\t',
    PRESS_ENTER = '\n',
    PRESS_ESCAPE = 0x1b,
    PRESS_ERASE = 0x7f,
    PRESS_UP = 0x110000,
    PRESS_DOWN,
    PRESS_LEFT,
    PRESS_RIGHT,
    PRESS_PAGE_UP,
    PRESS_PAGE_DOWN,
    PRESS_HOME,
    PRESS_END,
    PRESS_BACK_TAB
};

bool screen_open(struct error *error);
void screen_close(void);
/* Gets the terminal's size. Changes nothing unless standard output is a terminal with a size. */
void screen_measure(int *rows, int *columns);
void screen_show(const struct canvas *canvas);
/*
 * Returns the next key without waiting, or PRESS_NONE. `is_pasted` is set only on terminals that
 * mark pasted text.
 */
int screen_key(bool *is_pasted);
/* Discards the keys that have been typed but not yet read. */
void screen_discard_keys(void);
/*
 * Returns the row, out of `count`, to which a key moves from row `from`, or -1 if it is not a key
 * that moves. `page` is the number of rows on the screen.
 */
int64_t screen_key_destination(int key, size_t from, size_t count, size_t page);
