/* Draws a listing as a table, with columns that fit the screen. */
#pragma once

#include "tools/console/listing.h"

/* `rows` includes the line of headings. The chosen row is marked only if `has_focus`. */
void listing_draw(struct listing *listing, const struct view *view, struct canvas *canvas,
                  int first_row, int rows, bool has_focus);
