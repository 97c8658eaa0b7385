/* `gpool sim etc` runs one placement on a matrix of expected times to compute (ETC). */
#include "base/clock.h"
#include "base/log.h"
#include "base/parse/flags.h"
#include "base/parse/units.h"
#include "broker/core/search/duals.h"
#include "tools/print/json_out.h"
#include "tools/print/table.h"
#include "tools/sim/baselines.h"
#include "tools/sim/commands.h"
#include "tools/sim/matrix.h"

/* This much work brings the bound within a hundredth of a percent of the linear program's. */
#define BOUND_WORK 3e8
enum {
    USUAL_MS = 1000,
    MOST_MS = 3600 * 1000,
    MOST_BOUND_ROUNDS = 3000,
    LEAST_BOUND_ROUNDS = 50
};

enum {
    PLACEMENT,
    SEED,
    TIME_MS,
    NO_ANNEAL,
    MACHINES,
    JSON,
    FLAG_COUNT
};

static const struct flag flags[FLAG_COUNT] = {
    [PLACEMENT] = {"placement", 0, "NAME", "a placement of the broker, or a baseline (min-min)"},
    [SEED] = {"seed", 0, "N", "the seed of a genetic search (1)"},
    [TIME_MS] = {"time-ms", 0, "N", "how long a search may take, in ms (1000)"},
    [NO_ANNEAL] = {"no-polish", 0, NULL, "leave out the local search by moves and swaps"},
    [MACHINES] = {"machines", 0, "N",
                  "the number of machines, if FILE has one value a line and no header"},
    [JSON] = {"json", 0, NULL, "print JSON"},
};

static const struct usage usage = {"gpool sim etc",
                                   "FILE [OPTIONS]",
                                   "Place tasks on machines, from a matrix of their times: a row "
                                   "for each task, or one value a line\n"
                                   "after the two counts. The placements are min-min, qos-min-min, "
                                   "balanced-min-min, ga-adaptive,\n"
                                   "ga-linear and ga-quantum; the baselines " BASELINE_NAMES ".",
                                   "gpool sim etc u_c_hihi.0 --placement ga-adaptive",
                                   flags,
                                   FLAG_COUNT};

struct stopwatch {
    int64_t began_us, allowed_us;
};

static double time_used(void *context)
{
    const struct stopwatch *watch = context;

    return (double)(clock_steady_us() - watch->began_us) / (double)watch->allowed_us;
}

static double lower_bound(const struct time_matrix *matrix)
{
    struct duals duals = duals_find(
        matrix, (uint32_t)MAX(MIN(BOUND_WORK / matrix->tasks / matrix->machines, MOST_BOUND_ROUNDS),
                              LEAST_BOUND_ROUNDS));

    free(duals.of);
    return duals.bound;
}

static void print_table(const struct time_matrix *matrix, const struct schedule *schedule,
                        double makespan, double seconds)
{
    uint32_t *counts = xcalloc(matrix->machines, sizeof(*counts));
    double bound = lower_bound(matrix);
    struct table table;

    for (uint32_t task = 0; task < matrix->tasks; task++)
        counts[schedule->machine_of[task]]++;
    table_start(&table, ">MACHINE >TASKS >LOAD");
    for (uint32_t machine = 0; machine < matrix->machines; machine++) {
        table_cell(&table, "%u", machine);
        table_cell(&table, "%u", counts[machine]);
        table_cell(&table, "%.3f", schedule->loads[machine]);
    }
    table_print(&table);
    printf(
        "\nThe makespan is %.3f, found in %.3f s. That is %.2f%% above the lower bound of %.3f.\n",
        makespan, seconds, bound > 0 ? MAX(100 * (makespan / bound - 1), 0) : 0, bound);
    free(counts);
}

static void print_json(const struct time_matrix *matrix, const struct schedule *schedule,
                       double makespan, double seconds)
{
    json_t *assignment = json_array();

    for (uint32_t task = 0; task < matrix->tasks; task++)
        json_array_append_new(assignment, json_integer(schedule->machine_of[task]));
    json_print(json_pack("{sfsfsfsisiso}", "makespan", makespan, "lower_bound", lower_bound(matrix),
                         "seconds", seconds, "tasks", matrix->tasks, "machines", matrix->machines,
                         "assignment", assignment));
}

static uint64_t number_flag(const char **values, int index, uint64_t least, uint64_t most,
                            uint64_t usual)
{
    struct error error;

    if (values[index] && !parse_number(values[index], least, most, &usual, &error))
        usage_bad_value(&usage, index, &error);
    return usual;
}

int command_etc(struct context *context, int argc, char **argv)
{
    const char *values[FLAG_COUNT] = {[PLACEMENT] = "min-min"},
               *path = flags_parse(&usage, argc, argv, values, 1, 1).words[0];
    const struct placement *placement = placement_named(values[PLACEMENT]);
    uint64_t ms = number_flag(values, TIME_MS, 1, MOST_MS, USUAL_MS);
    struct stopwatch watch = {.allowed_us = (int64_t)ms * MILLISECOND_US};
    struct search_terms terms = {number_flag(values, SEED, 0, INT64_MAX, 1),
                                 ms * SEARCH_WORK_PER_MS, values[NO_ANNEAL], time_used, &watch};
    struct error error;
    struct time_matrix matrix;

    (void)context;
    if (!placement && !(placement = baseline_named(values[PLACEMENT])))
        usage_error(&usage, "--placement: '%s' is not available; write " BASELINE_NAMES ", %s",
                    values[PLACEMENT], placement_names());
    if (!matrix_read(path, (uint32_t)number_flag(values, MACHINES, 1, INT32_MAX, 0), &matrix,
                     &error)) {
        log_line("%s", error.text);
        return EXIT_FAILURE;
    }

    struct schedule schedule = schedule_new(&matrix);

    watch.began_us = clock_steady_us();
    placement_solve(placement, &matrix, &terms, &schedule);

    double seconds = (double)(clock_steady_us() - watch.began_us) / SECOND_US,
           makespan = schedule_add_up(&matrix, &schedule);

    (values[JSON] ? print_json : print_table)(&matrix, &schedule, makespan, seconds);
    schedule_free(&schedule);
    time_matrix_free(&matrix);
    return EXIT_SUCCESS;
}
