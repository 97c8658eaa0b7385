#include "tools/sim/gantt.h"

#include <string.h>

#include "tools/sim/svg.h"

enum {
    MOST_JOBS = 1500,
    MOST_BARS = 6000,
    MOST_ROWS = 512,
    MOST_HEIGHT = 520,
    MOST_ROW_HEIGHT = 14,
    LEAST_LABEL_GAP = 12
};

struct chart {
    struct buffer *page;
    const struct replay *replay;
    const struct gantt_view *view;
    uint32_t *first_rows; /* each node's first row, and one more for the end */
    double free_from_s[MOST_ROWS], row_height;
    size_t bars;
};

struct gantt_view gantt_choose_view(const struct replay *replay, double makespan_s)
{
    const struct trace_job *jobs = replay->trace->jobs.items;
    size_t count = replay->trace->jobs.len, worst = 0;

    if (count <= MOST_JOBS)
        return (struct gantt_view){0, makespan_s};
    for (size_t i = 0; i < count; i++)
        if (replay->results[i].start_s - jobs[i].arrival_s >
            replay->results[worst].start_s - jobs[worst].arrival_s)
            worst = i;
    worst = MIN(worst, count - MOST_JOBS);

    double from_s = jobs[worst].arrival_s, until_s = jobs[worst + MOST_JOBS - 1].arrival_s;

    return (struct gantt_view){
        from_s, until_s > from_s ? until_s : from_s + makespan_s * MOST_JOBS / (double)count};
}

static const char *colour_of(const struct gantt_view *view, const char *user)
{
    for (size_t i = 0; i < view->user_count; i++)
        if (strcmp(view->users[i]->name, user) == 0)
            return svg_colour(i);
    return GANTT_OTHERS;
}

static void draw_bar(struct chart *chart, size_t place, uint32_t row, uint32_t rows)
{
    const struct trace_job *job = &chart->replay->trace->jobs.items[place];
    const struct job_result *result = &chart->replay->results[place];
    const struct gantt_view *view = chart->view;
    double left = svg_x(MAX(result->start_s, view->from_s), view->from_s, view->until_s),
           right = svg_x(MIN(result->end_s, view->until_s), view->from_s, view->until_s);

    chart->bars++;
    buffer_printf(chart->page,
                  "<rect x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\" fill=\"%s\"><title>",
                  left, row * chart->row_height, MAX(right - left - 0.4, 0.4),
                  rows * chart->row_height - MIN(chart->row_height / 6, 1),
                  colour_of(view, job->user));
    html_text(chart->page, job->user);
    buffer_add_text(chart->page, *job->name ? ", " : "");
    html_text(chart->page, job->name);
    buffer_printf(chart->page, ": waited %s, ran %s</title></rect>\n",
                  format_span(result->start_s - job->arrival_s).text,
                  format_span(result->end_s - result->start_s).text);
}

/* Draws the job in its node's first free rows. Neighbouring rows are joined into one bar. */
static void draw_job(struct chart *chart, size_t place)
{
    const struct job_result *result = &chart->replay->results[place];
    uint32_t left = result_units(chart->replay, result), end = chart->first_rows[result->node + 1];

    for (uint32_t row = chart->first_rows[result->node], rows; left && row < end;
         row += MAX(rows, 1)) {
        for (rows = 0;
             left && row + rows < end && chart->free_from_s[row + rows] <= result->start_s;
             rows++, left--)
            chart->free_from_s[row + rows] = result->end_s;
        if (rows)
            draw_bar(chart, place, row, rows);
    }
}

static int by_start(const void *a, const void *b)
{
    const struct job_result *x = *(const struct job_result *const *)a,
                            *y = *(const struct job_result *const *)b;

    return x->start_s != y->start_s ? COMPARE(x->start_s, y->start_s)
           : x->end_s != y->end_s   ? COMPARE(x->end_s, y->end_s)
                                    : COMPARE(x, y);
}

static void label_nodes(const struct chart *chart)
{
    double last = -LEAST_LABEL_GAP;

    for (size_t i = 0; i < chart->replay->nodes.len; i++) {
        double top = chart->first_rows[i] * chart->row_height,
               bottom = chart->first_rows[i + 1] * chart->row_height;

        if (bottom == top || (top + bottom) / 2 - last < LEAST_LABEL_GAP)
            continue;
        svg_label(chart->page, last = (top + bottom) / 2, chart->replay->nodes.items[i].name);
        buffer_printf(chart->page, "<path class=\"rule\" d=\"M20 %.1fH%d\"/>\n", bottom - 0.5,
                      PLOT_LEFT + PLOT_SPAN);
    }
}

void gantt_draw(struct buffer *page, const struct replay *replay, const struct gantt_view *view)
{
    struct chart chart = {page, replay, view, xcalloc(replay->nodes.len + 1, sizeof(uint32_t))};
    VEC(const struct job_result *) shown = {0};

    for (size_t i = 0; i < replay->nodes.len; i++)
        chart.first_rows[i + 1] =
            MIN(chart.first_rows[i] + node_units(replay, &replay->nodes.items[i]), MOST_ROWS);
    for (const struct job_result *result = replay->results;
         result < replay->results + replay->trace->jobs.len; result++)
        if (!result->skip_cause && result->end_s > view->from_s && result->start_s < view->until_s)
            VEC_PUSH(shown, result);
    if (shown.len)
        qsort(shown.items, shown.len, sizeof(const struct job_result *), by_start);

    uint32_t rows = MAX(chart.first_rows[replay->nodes.len], 1);

    chart.row_height = MIN((double)MOST_HEIGHT / rows, MOST_ROW_HEIGHT);
    svg_open(page, rows * chart.row_height, "Gantt chart");
    svg_time_axis(page, rows * chart.row_height, view->from_s, view->until_s);
    label_nodes(&chart);
    for (size_t i = 0; i < shown.len && chart.bars < MOST_BARS; i++)
        draw_job(&chart, (size_t)(shown.items[i] - replay->results));
    buffer_add_text(page, "</svg>\n");
    if (chart.bars >= MOST_BARS || replay_capacity(replay) > MOST_ROWS)
        buffer_printf(page, "<p>The chart stops at %d rows and %d bars.</p>\n", MOST_ROWS,
                      MOST_BARS);
    VEC_FREE(shown);
    free(chart.first_rows);
}
