#include "tools/sim/svg.h"

#include <math.h>
#include <string.h>

#include "base/text.h"

enum {
    TEXT_MOST_BYTES = 2048,
    LABEL_MOST_COLUMNS = 18,
    MOST_TICKS = 9
};

void html_text(struct buffer *page, const char *text)
{
    char shown[TEXT_MOST_BYTES];

    text_escape(shown, sizeof(shown), text);
    for (const char *at = shown; *at; at++) {
        if (strchr("<>&\"'", *at))
            buffer_printf(page, "&#%d;", *at);
        else
            buffer_add(page, at, 1);
    }
}

const char *svg_colour(size_t number)
{
    static const char *const colours[] = {"#2b6cb0", "#dd6b20", "#2f9e6e", "#c53060",
                                          "#7c5cc4", "#b8960c", "#17a2b8", "#8c564b",
                                          "#e377c2", "#6b8e23", "#1a365d", "#f4a582"};

    return colours[number % ARRAY_LEN(colours)];
}

void svg_open(struct buffer *page, double height, const char *description)
{
    buffer_printf(page, "<svg role=\"img\" viewBox=\"0 -10 %d %.0f\" aria-label=\"", PLOT_WIDTH,
                  height + AXIS_HEIGHT + 10);
    html_text(page, description);
    buffer_add_text(page, "\">\n");
}

void svg_label(struct buffer *page, double middle, const char *text)
{
    char shown[4 * LABEL_MOST_COLUMNS];
    size_t len;

    text_escape(shown, sizeof(shown), text);
    for (len = strlen(shown); text_width(shown) > LABEL_MOST_COLUMNS; shown[len] = '\0')
        while ((shown[--len] & 0xc0) == 0x80)
            continue;
    buffer_printf(page, "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">", PLOT_LEFT - 8,
                  middle + 4);
    html_text(page, shown);
    buffer_printf(page, "%s</text>\n", len < strlen(text) ? "&hellip;" : "");
}

double svg_x(double seconds, double from_s, double until_s)
{
    return PLOT_LEFT + PLOT_SPAN * (seconds - from_s) / MAX(until_s - from_s, 1e-9);
}

void svg_time_axis(struct buffer *page, double height, double from_s, double until_s)
{
    double span_s = MAX(until_s - from_s, 1e-3);
    double unit_s = span_s >= 4 * 86400  ? 86400
                    : span_s >= 4 * 3600 ? 3600
                    : span_s >= 240      ? 60
                                         : 1;
    const char *unit = unit_s == 86400 ? "d" : unit_s == 3600 ? "h" : unit_s == 60 ? "min" : "s";
    double least = span_s / unit_s / MOST_TICKS, power = pow(10, floor(log10(least)));
    double step = power * (least <= power       ? 1
                           : least <= 2 * power ? 2
                           : least <= 5 * power ? 5
                                                : 10);

    for (int64_t tick = (int64_t)ceil(from_s / unit_s / step);
         (double)tick * step * unit_s <= until_s; tick++) {
        double x = svg_x((double)tick * step * unit_s, from_s, until_s);

        buffer_printf(page,
                      "<path class=\"rule\" d=\"M%.1f 0V%.0f\"/><text x=\"%.1f\" y=\"%.0f\" "
                      "text-anchor=\"middle\">%g %s</text>\n",
                      x, height + 4, x, height + 18, (double)tick * step, unit);
    }
}

void html_key(struct buffer *page, const char *colour, const char *text)
{
    buffer_printf(page, "<span class=\"key\"><i style=\"background:%s\"></i>", colour);
    html_text(page, text);
    buffer_add_text(page, "</span> ");
}
