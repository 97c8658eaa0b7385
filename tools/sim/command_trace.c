/* `gpool sim trace` replays one workload, and prints how long each user waits. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "tools/print/json_out.h"
#include "tools/print/table.h"
#include "tools/sim/commands.h"
#include "tools/sim/setup.h"
#include "tools/sim/summary.h"

static void add_row(struct table *table, const char *name, const struct figures *figures)
{
    table_cell(table, "%s", name);
    table_cell(table, "%" PRIu64, figures->jobs);
    table_cell(table, "%.1f", figures->unit_hours);
    table_cell(table, "%s", format_span(figures->mean_wait_s).text);
    table_cell(table, "%s", format_span(figures->max_wait_s).text);
    table_cell(table, "%s", format_span(figures->mean_completion_s).text);
    table_cell(table, "%.1f", figures->mean_bounded_slowdown);
}

static void print_summary(const struct summary *summary, bool has_gpus)
{
    struct table table;

    table_start(&table, has_gpus
                            ? "USER >JOBS >GPU_HOURS >MEAN_WAIT >MAX_WAIT >COMPLETION >SLOWDOWN"
                            : "USER >JOBS >CORE_HOURS >MEAN_WAIT >MAX_WAIT >COMPLETION >SLOWDOWN");
    VEC_EACH (user, summary->users)
        add_row(&table, user->name, user);
    if (summary->users.len != 1)
        add_row(&table, "(all)", &summary->all);
    table_print(&table);
    printf("\n%" PRIu64 " job%s ran in %s, using %.1f%% of the %s; %" PRIu64
           " met their time limit, and %" PRIu64 " were skipped.\n",
           summary->all.jobs, plural(summary->all.jobs), format_span(summary->makespan_s).text,
           100 * summary->utilization, has_gpus ? "GPUs" : "cores", summary->all.timed_out,
           summary->skipped);
}

static void report(const struct setup *setup, bool as_json, bool with_timing)
{
    struct replay replay;

    replay_run(&replay, &setup->trace, &setup->layout, &setup->config.rules, "replaying");

    struct summary summary = summary_of(&replay);
    double seconds = (double)replay.took_us / SECOND_US,
           pass_ms = (double)replay.longest_pass_us / MILLISECOND_US;

    summary_mention_skipped(&summary, setup->trace.path);
    if (as_json) {
        json_t *out = json_of_summary(&summary, setup->trace.has_gpus);

        if (with_timing)
            json_object_update_new(
                out, json_pack("{sfsf}", "seconds", seconds, "longest_pass_ms", pass_ms));
        json_print(out);
    } else {
        print_summary(&summary, setup->trace.has_gpus);
        if (with_timing)
            printf("The replay took %.2f s, and its longest pass %.1f ms.\n", seconds, pass_ms);
    }
    summary_free(&summary);
    replay_free(&replay);
}

int command_trace(struct context *context, int argc, char **argv)
{
    enum {
        POLICY = SETUP_FLAG_COUNT,
        PLACEMENT,
        BACKFILL,
        TIMING,
        FLAG_COUNT
    };
    static const struct flag flags[FLAG_COUNT] = {
        SETUP_FLAGS,
        [POLICY] = {"policy", 0, "NAME", "use this queue policy instead of the one in the rules"},
        [PLACEMENT] = {"placement", 0, "NAME",
                       "use this placement, or first-fit, which ignores speed"},
        [BACKFILL] = {"backfill", 0, "MODE", "use this backfill: easy, predictive or off"},
        [TIMING] = {"timing", 0, NULL, "also say what processor time the scheduler took"},
    };
    static const struct usage usage = {
        "gpool sim trace",
        "FILE [OPTIONS]",
        "Replay a workload through the broker's own scheduler, and say how long each user waits.\n"
        "FILE is from 'gpool usage --csv', or an SWF log, the Philly CSV, a Gavel trace, or a "
        "table\n"
        "with the columns arrival_s, run_s, gpus and user.",
        "gpool sim trace examples/workload.csv --cluster examples/cluster.ini",
        flags,
        FLAG_COUNT};
    const char *values[FLAG_COUNT] = {0},
               *path = flags_parse(&usage, argc, argv, values, 1, 1).words[0];
    struct setup setup;
    struct error error;
    bool is_loaded = setup_load(&setup, &usage, values, path, &error);

    (void)context;
    for (int rule = POLICY; is_loaded && rule <= BACKFILL; rule++)
        if (values[rule])
            setup_change_rule(&setup.config.rules, &usage, rule, values[rule]);
    if (is_loaded)
        report(&setup, values[SETUP_JSON], values[TIMING]);
    else
        log_line("%s", error.text);
    setup_free(&setup);
    return is_loaded ? EXIT_SUCCESS : EXIT_FAILURE;
}
