/* Draws a listing as a table, with columns that fit the screen. */
#pragma once

#include "tools/console/listing.h"

/* `rows` includes the headings. Only one that has the focus shows its chosen row. */
void listing_draw(struct listing *listing, const struct view *view, struct canvas *canvas,
                  int first_row, int rows, bool has_focus);
