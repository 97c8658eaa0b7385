/*
 * Draws one frame. From the top, it has the totals, the tabs, a table or a page, a line about the
 * chosen row, and a line of key hints.
 */
#pragma once

#include "tools/console/console.h"

void frame_draw(struct console *console, struct canvas *canvas);
