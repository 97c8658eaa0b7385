/*
 * This folder is gpool-sim, the program that `gpool sim` runs. It replays a workload through the
 * broker's own core with a simulated clock and nodes, and runs the placements on matrices of times.
 * This folder may use the broker's core and broker/config, the common folders (base, proto and
 * store), and the libraries in tools/.
 *
 * setup.c loads a trace (trace.c) and a cluster (layout.c), replay.c runs them, and summary.c and
 * report.c present the result.
 */
#include <errno.h>
#include <stdio.h>

#include "tools/sim/commands.h"

int main(int argc, char **argv)
{
    static const struct menu_item commands[] = {
        {"trace", command_trace, "replay a workload through the scheduler", "Commands"},
        {"compare", command_compare, "replay it under other rules, or with more GPUs"},
        {"etc", command_etc, "place a matrix of tasks' times on machines"},
    };
    static const struct menu menu = {
        "gpool sim", "Try the scheduler on a workload, with no grid.",
        "gpool usage --csv > year.csv && gpool sim compare year.csv --cluster lab.ini --add l40:4",
        commands, ARRAY_LEN(commands)};

    program_invocation_short_name = "gpool";
    return menu_finish(menu_run(&menu, NULL, argc, argv));
}
