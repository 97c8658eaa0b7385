/* These follow Braun and others (2001). Ties go to the lowest task, then the lowest machine. */
#include "tools/sim/baselines.h"

#include <strings.h>

#include "broker/core/search/evolution.h"

struct choice {
    uint32_t machine;
    double best, second;
};

/* Finds the machine with the least weighted sum of its load and the task's time there. */
static inline struct choice choose(const struct time_matrix *matrix,
                                   const struct schedule *schedule, uint32_t task, double of_load,
                                   double of_time)
{
    const double *row = time_matrix_row(matrix, task);
    struct choice choice = {0, INFINITY, INFINITY};

    for (uint32_t machine = 0; machine < matrix->machines; machine++) {
        double cost = of_load * schedule->loads[machine] + of_time * row[machine];

        /* Infinity times 0 is NaN, so a machine that cannot serve is never taken. */
        if (cost < choice.best)
            choice = (struct choice){machine, cost, choice.best};
        else if (cost < choice.second)
            choice.second = cost;
    }
    return choice;
}

static void in_file_order(const struct time_matrix *matrix, struct schedule *schedule,
                          double of_load, double of_time)
{
    for (uint32_t task = 0; task < matrix->tasks; task++)
        schedule_place(matrix, schedule, task,
                       choose(matrix, schedule, task, of_load, of_time).machine);
}

static void mct(const struct time_matrix *matrix, struct schedule *schedule)
{
    in_file_order(matrix, schedule, 1, 1);
}

static void met(const struct time_matrix *matrix, struct schedule *schedule)
{
    in_file_order(matrix, schedule, 0, 1);
}

static void olb(const struct time_matrix *matrix, struct schedule *schedule)
{
    in_file_order(matrix, schedule, 1, 0);
}

enum urgency {
    SOONEST,
    LATEST,
    MOST_SUFFERING
};

static inline void most_urgent_first(const struct time_matrix *matrix, struct schedule *schedule,
                                     enum urgency rule)
{
    bool *is_placed = xcalloc(matrix->tasks, sizeof(bool));

    for (uint32_t left = matrix->tasks; left; left--) {
        uint32_t chosen = 0, machine = 0;
        double most = -INFINITY;

        for (uint32_t task = 0; task < matrix->tasks; task++) {
            if (is_placed[task])
                continue;

            struct choice choice = choose(matrix, schedule, task, 1, 1);
            double urgency = rule == SOONEST  ? -choice.best
                             : rule == LATEST ? choice.best
                                              : choice.second - choice.best;

            if (urgency > most) {
                most = urgency;
                chosen = task;
                machine = choice.machine;
            }
        }
        is_placed[chosen] = true;
        schedule_place(matrix, schedule, chosen, machine);
    }
    free(is_placed);
}

/* The quadratic definition, against which the broker's Min-min is tested and timed. */
static void textbook_min_min(const struct time_matrix *matrix, struct schedule *schedule)
{
    most_urgent_first(matrix, schedule, SOONEST);
}

static void max_min(const struct time_matrix *matrix, struct schedule *schedule)
{
    most_urgent_first(matrix, schedule, LATEST);
}

static void sufferage(const struct time_matrix *matrix, struct schedule *schedule)
{
    most_urgent_first(matrix, schedule, MOST_SUFFERING);
}

const struct placement *baseline_named(const char *name)
{
    static const struct placement baselines[] = {
        {"max-min", max_min},
        {"sufferage", sufferage},
        {"mct", mct},
        {"met", met},
        {"olb", olb},
        {"textbook-min-min", textbook_min_min},
        {"polish", heuristic_min_min, true, evolve_by_annealing}};

    for (size_t i = 0; i < ARRAY_LEN(baselines); i++)
        if (strcasecmp(baselines[i].name, name) == 0)
            return &baselines[i];
    return NULL;
}
