#include "tools/sim/report.h"

#include <inttypes.h>
#include <string.h>

#include "base/os/files.h"
#include "tools/sim/gantt.h"
#include "tools/sim/svg.h"

enum {
    MOST_USERS = 16,
    COLOURED_USERS = 12,
    USER_GAP = 8,
    USE_HEIGHT = 200,
    USE_STEPS = 100,
    OPEN_CHARTS = 2
};

static const char style[] =
    "body{font:15px/1.45 "
    "system-ui,sans-serif;color:#1c2530;background:#fff;max-width:1040px;margin:2em auto;padding:0 "
    "1em}"
    "h1{font-size:1.5em;overflow-wrap:anywhere}h2{font-size:1.15em;margin:2em 0 .3em}p{margin:.3em "
    "0 .8em;color:#4a5563}"
    ".wide{overflow-x:auto}table{border-collapse:collapse;width:100%;font-size:13px;font-variant-"
    "numeric:tabular-"
    "nums}"
    "th,td{padding:.35em .5em;text-align:right;border-bottom:1px solid #dde2e8;white-space:nowrap}"
    "th{white-space:normal;vertical-align:bottom}th:first-child,td:first-child{text-align:left}"
    "svg{width:100%;display:block}text{font-size:12px;fill:#4a5563}.rule{stroke:#dde2e8;fill:none}"
    ".key{white-space:nowrap;margin-right:1em}.key "
    "i{display:inline-block;width:.8em;height:.8em;margin-right:.4em}"
    "summary{cursor:pointer;font-weight:600;margin:.6em 0}";

struct report {
    struct buffer *page;
    const struct scenario *scenarios;
    size_t count;
    double makespan_s;            /* the longest of all scenarios */
    const struct figures **users; /* of the first scenario, by falling usage */
    size_t user_count;
    const char *unit;
};

struct short_text scenario_cell(const struct scenario *scenario, int column)
{
    const struct summary *sum = &scenario->summary;
    const struct {
        const char *format; /* NULL for a span of time */
        double value;
    } cells[SCENARIO_CELLS] = {{"%.0f", (double)sum->all.jobs},
                               {"%.0f", (double)sum->skipped},
                               {"%.0f", (double)sum->all.timed_out},
                               {NULL, sum->all.mean_wait_s},
                               {NULL, sum->median_user_wait_s},
                               {NULL, sum->all.max_wait_s},
                               {NULL, sum->all.mean_completion_s},
                               {"%.1f", sum->all.mean_bounded_slowdown},
                               {sum->batches ? NULL : "-", sum->mean_batch_s},
                               {NULL, sum->makespan_s},
                               {"%.1f%%", 100 * sum->utilization}};
    struct short_text out = format_span(cells[column].value);

    if (cells[column].format)
        snprintf(out.text, sizeof(out.text), cells[column].format, cells[column].value);
    return out;
}

static void write_table(const struct report *report)
{
    struct buffer *page = report->page;

    buffer_add_text(
        page, "<div class=\"wide\"><table><tr><th>Scenario<th>Jobs<th>Skipped<th>Timed out<th>Mean "
              "wait<th>Typical user's wait<th>Longest wait"
              "<th>Mean completion<th>Bounded slowdown<th>Mean batch<th>Makespan<th>In use\n");
    for (size_t i = 0; i < report->count; i++) {
        buffer_add_text(page, "<tr><td>");
        html_key(page, svg_colour(i), report->scenarios[i].label);
        for (int column = 0; column < SCENARIO_CELLS; column++)
            buffer_printf(page, "<td>%s", scenario_cell(&report->scenarios[i], column).text);
        buffer_add_text(page, "\n");
    }
    buffer_add_text(
        page,
        "</table></div>\n<p>The typical user's wait is the median of the users' "
        "means. Completion runs from "
        "submission to the end. Slowdown is that over the run time, or over 10 s "
        "if it ran for less. A batch takes from its submission until its last job ends.</p>\n");
}

static void write_keys(const struct report *report)
{
    buffer_add_text(report->page, "<p>");
    for (size_t i = 0; i < report->count; i++)
        html_key(report->page, svg_colour(i), report->scenarios[i].label);
    buffer_add_text(report->page, "</p>\n");
}

static double wait_of(const struct scenario *scenario, const char *user)
{
    VEC_EACH (each, scenario->summary.users)
        if (strcmp(each->name, user) == 0)
            return each->mean_wait_s;
    return 0;
}

static void plot_waits(const struct report *report)
{
    struct buffer *page = report->page;
    size_t shown = MIN(report->user_count, MOST_USERS);
    double bar = report->count <= 4 ? 9 : 5, row = bar * (double)report->count + USER_GAP,
           most_s = 1;

    for (size_t user = 0; user < shown; user++)
        for (size_t i = 0; i < report->count; i++)
            most_s = MAX(most_s, wait_of(&report->scenarios[i], report->users[user]->name));
    buffer_add_text(
        page,
        "<h2>Waiting by user</h2><p>Each one's mean wait, with those who used the most first");
    buffer_printf(page, shown < report->user_count ? "; %zu of %zu are shown.</p>\n" : ".</p>\n",
                  shown, report->user_count);
    write_keys(report);
    svg_open(page, row * (double)shown, "Mean wait of each user");
    svg_time_axis(page, row * (double)shown, 0, most_s);
    for (size_t user = 0; user < shown; user++) {
        svg_label(page, row * ((double)user + 0.5), report->users[user]->name);
        for (size_t i = 0; i < report->count; i++) {
            double wait_s = wait_of(&report->scenarios[i], report->users[user]->name);

            buffer_printf(
                page,
                "<rect x=\"%d\" y=\"%.1f\" width=\"%.1f\" height=\"%.0f\" fill=\"%s\"><title>",
                PLOT_LEFT, row * (double)user + USER_GAP / 2.0 + bar * (double)i,
                MAX(svg_x(wait_s, 0, most_s) - PLOT_LEFT, 1), bar - 1, svg_colour(i));
            html_text(page, report->scenarios[i].label);
            buffer_printf(page, ": %s</title></rect>\n", format_span(wait_s).text);
        }
    }
    buffer_add_text(page, "</svg>\n");
}

static void plot_one_use(const struct report *report, size_t number)
{
    const struct replay *replay = &report->scenarios[number].replay;
    double step_s = report->makespan_s / USE_STEPS, used[USE_STEPS] = {0},
           capacity = replay_capacity(replay);

    for (const struct job_result *result = replay->results;
         result < replay->results + replay->trace->jobs.len; result++)
        for (int step = (int)(result->start_s / step_s);
             step < USE_STEPS && step * step_s < result->end_s; step++)
            used[step] += result_units(replay, result) * (MIN(result->end_s / step_s, step + 1) -
                                                          MAX(result->start_s / step_s, step));
    buffer_printf(report->page,
                  "<polyline fill=\"none\" stroke-width=\"1.6\" stroke=\"%s\" points=\"",
                  svg_colour(number));
    for (int step = 0; step < USE_STEPS; step++)
        buffer_printf(report->page, "%.1f,%.1f ", svg_x(step + 0.5, 0, USE_STEPS),
                      USE_HEIGHT * (1 - used[step] / capacity));
    buffer_add_text(report->page, "\"/>\n");
}

static void plot_use(const struct report *report)
{
    struct buffer *page = report->page;
    struct short_text label;

    buffer_printf(page,
                  "<h2>Utilization over time</h2><p>The share of the %ss that jobs held, in steps "
                  "of %s.</p>\n",
                  report->unit, format_span(report->makespan_s / USE_STEPS).text);
    write_keys(report);
    svg_open(page, USE_HEIGHT, "Utilization over time");
    svg_time_axis(page, USE_HEIGHT, 0, report->makespan_s);
    for (int percent = 0; percent <= 100; percent += 25) {
        snprintf(label.text, sizeof(label.text), "%d%%", percent);
        svg_label(page, USE_HEIGHT * (100 - percent) / 100.0, label.text);
        buffer_printf(page, "<path class=\"rule\" d=\"M%d %dh%d\"/>\n", PLOT_LEFT,
                      USE_HEIGHT * (100 - percent) / 100, PLOT_SPAN);
    }
    for (size_t i = report->count; i-- > 0;)
        plot_one_use(report, i);
    buffer_add_text(page, "</svg>\n");
}

static void write_skipped(const struct report *report)
{
    const struct scenario *first = report->scenarios;
    struct buffer *page = report->page;

    for (const struct scenario *each = first; each < first + report->count; each++) {
        if (!each->summary.skipped && each == first)
            continue;
        if (each != first && each->summary.skipped == first->summary.skipped)
            continue;
        buffer_printf(page, "<details><summary>%" PRIu64 " job%s skipped in &ldquo;",
                      each->summary.skipped, plural(each->summary.skipped));
        html_text(page, each->label);
        buffer_printf(
            page, "&rdquo;%s</summary>\n",
            each == first ? "" : ", so its figures are of other jobs than the first scenario's");
        VEC_EACH (cause, each->summary.causes) {
            buffer_printf(page, "<p>%" PRIu64 ": ", cause->jobs);
            html_text(page, cause->cause);
            buffer_add_text(page, "</p>\n");
        }
        buffer_add_text(page, "</details>\n");
    }
}

static void plot_schedules(const struct report *report)
{
    struct buffer *page = report->page;
    struct gantt_view view = gantt_choose_view(&report->scenarios->replay, report->makespan_s);

    view.users = report->users;
    view.user_count = MIN(report->user_count, COLOURED_USERS);
    buffer_printf(page,
                  "<h2>Gantt chart</h2><p>A row for each %s, and a bar for each job%s.</p>\n<p>",
                  report->unit,
                  view.until_s - view.from_s < report->makespan_s
                      ? ", for a stretch in which the first scenario had its longest wait"
                      : "");
    for (size_t i = 0; i < view.user_count; i++)
        html_key(page, svg_colour(i), view.users[i]->name);
    if (view.user_count < report->user_count)
        html_key(page, GANTT_OTHERS, "others");
    buffer_add_text(page, "</p>\n");
    for (size_t i = 0; i < report->count; i++) {
        buffer_printf(page, "<details%s><summary>", i < OPEN_CHARTS ? " open" : "");
        html_text(page, report->scenarios[i].label);
        buffer_add_text(page, "</summary><p>");
        html_text(page, report->scenarios[i].terms);
        buffer_add_text(page, "</p>\n");
        gantt_draw(page, &report->scenarios[i].replay, &view);
        buffer_add_text(page, "</details>\n");
    }
}

static int heaviest_first(const void *a, const void *b)
{
    const struct figures *x = *(const struct figures *const *)a,
                         *y = *(const struct figures *const *)b;

    return x->unit_hours != y->unit_hours ? COMPARE(y->unit_hours, x->unit_hours)
                                          : strcmp(x->name, y->name);
}

void report_write(struct buffer *page, const struct scenario *scenarios, size_t count)
{
    const struct trace *trace = scenarios->replay.trace;
    struct report report = {page,
                            scenarios,
                            count,
                            1e-3,
                            xcalloc(scenarios->summary.users.len + 1, sizeof(struct figures *)),
                            .unit = trace->has_gpus ? "GPU" : "core"};

    for (size_t i = 0; i < count; i++)
        report.makespan_s = MAX(report.makespan_s, scenarios[i].summary.makespan_s);
    VEC_EACH (user, scenarios->summary.users)
        report.users[report.user_count++] = user;
    qsort(report.users, report.user_count, sizeof(struct figures *), heaviest_first);
    buffer_printf(page,
                  "<!DOCTYPE html>\n<html lang=\"en\"><meta charset=\"utf-8\"><meta "
                  "name=\"viewport\" content=\"width=device-width\">\n"
                  "<title>gpool: what if?</title><style>%s</style>\n<h1>What if: ",
                  style);
    html_text(page, path_base(trace->path));
    buffer_printf(page, "</h1><p>%zu job%s, replayed through gpool's scheduler. As it is: ",
                  trace->jobs.len, plural(trace->jobs.len));
    html_text(page, scenarios->terms);
    buffer_add_text(page, ". Each other scenario changes one thing.</p>\n");
    write_table(&report);
    write_skipped(&report);
    plot_waits(&report);
    plot_use(&report);
    plot_schedules(&report);
    buffer_add_text(page, "</html>\n");
    free(report.users);
}
