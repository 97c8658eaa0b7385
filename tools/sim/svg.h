/* Pieces of SVG and HTML that the report's plots share. */
#pragma once

#include "base/buffer.h"

/* These are in pixels. A plot's labels stand left of PLOT_LEFT. */
enum {
    PLOT_WIDTH = 960,
    PLOT_LEFT = 130,
    PLOT_SPAN = 800,
    AXIS_HEIGHT = 28
};

/* Appends text, escaped so that nothing in it is taken for markup. */
void html_text(struct buffer *page, const char *text);
const char *svg_colour(size_t number);
/* Opens an <svg> element. `height` does not include the axis. */
void svg_open(struct buffer *page, double height, const char *description);
/* Draws a label that ends at the plot's left edge, and shortens it if it is too long. */
void svg_label(struct buffer *page, double middle, const char *text);
/* Draws a time axis along the bottom, with grid lines up through the plot. */
void svg_time_axis(struct buffer *page, double height, double from_s, double until_s);
double svg_x(double seconds, double from_s, double until_s);
void html_key(struct buffer *page, const char *colour, const char *text);
