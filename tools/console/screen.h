/* The terminal, through ncurses. */
#pragma once

#include "base/error.h"
#include "tools/console/canvas.h"

/* A key is a character, or one of these. */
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
/* Leaves both alone unless standard output is a terminal that knows its size. */
void screen_measure(int *rows, int *columns);
void screen_show(const struct canvas *canvas);
/* Does not wait. A terminal that can will tell which keys were pasted. */
int screen_key(bool *is_pasted);
/* Drops what was typed ahead. */
void screen_discard_keys(void);
/* Where a key of movement leads among `count` places, or -1 if it is no such key. */
int64_t screen_key_destination(int key, size_t from, size_t count, size_t page);
