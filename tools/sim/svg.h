/* What the report's plots share. */
#pragma once

#include "base/buffer.h"

/* In pixels. A plot's labels stand left of PLOT_LEFT. */
enum {
    PLOT_WIDTH = 960,
    PLOT_LEFT = 130,
    PLOT_SPAN = 800,
    AXIS_HEIGHT = 28
};

/* Users' text stays text. */
void html_text(struct buffer *page, const char *text);
const char *svg_colour(size_t number);
/* `height` is without the axis. */
void svg_open(struct buffer *page, double height, const char *description);
/* Cut to fit, and ending at the plot's left edge. */
void svg_label(struct buffer *page, double middle, const char *text);
/* A span of time along the bottom, with lines up through the plot. */
void svg_time_axis(struct buffer *page, double height, double from_s, double until_s);
double svg_x(double seconds, double from_s, double until_s);
void html_key(struct buffer *page, const char *colour, const char *text);
