/* A greedy local search, which moves or swaps tasks off the machine that finishes last. */
#include "broker/core/search/heuristics.h"

#include <string.h>

/* A smaller relative gain may be a rounding error, and taking it could make the search cycle. */
#define LEAST_GAIN 1e-9
/*
 * A change is judged by the time that it gains, less a part of the work that it adds. By gain
 * alone, tasks end up on machines that suit them badly; by work alone, it takes many more steps.
 */
#define WEIGHT_OF_WORK 0.33
enum {
    WORK_PER_LOOK = 2
};

/* A task that could be swapped with one on the last machine. */
struct partner {
    double own_time, time_on_last;
    uint32_t task;
};

struct descent {
    const struct time_matrix *matrix;
    struct schedule *schedule;
    uint32_t last;            /* the machine that finishes last */
    struct partner *partners; /* all tasks, grouped by their machine */
    uint32_t *starts;         /* where each machine's partners start, and one more for the end */
    double *longest;          /* the time of each machine's longest task */
    uint64_t work;
};

struct change {
    double merit;
    uint32_t task, machine, partner; /* in a move without a swap, `partner` equals `task` */
};

static void list_partners(struct descent *descent)
{
    const struct time_matrix *matrix = descent->matrix;
    const uint32_t *machine_of = descent->schedule->machine_of;
    uint32_t *starts = descent->starts;

    memset(starts, 0, (matrix->machines + 1) * sizeof(*starts));
    memset(descent->longest, 0, matrix->machines * sizeof(double));
    for (uint32_t task = 0; task < matrix->tasks; task++)
        starts[machine_of[task]]++;
    for (uint32_t machine = 0; machine < matrix->machines; machine++)
        starts[machine + 1] += starts[machine];
    for (uint32_t task = matrix->tasks; task-- > 0;) {
        const double *row = time_matrix_row(matrix, task);
        uint32_t own = machine_of[task];

        descent->partners[--starts[own]] = (struct partner){row[own], row[descent->last], task};
        descent->longest[own] = MAX(descent->longest[own], row[own]);
    }
    descent->work += (3 * (uint64_t)matrix->tasks + matrix->machines) * WORK_PER_LOOK;
}

static void find_change(struct descent *descent, uint32_t task, struct change *best)
{
    const double *row = time_matrix_row(descent->matrix, task), *loads = descent->schedule->loads;
    double freed = row[descent->last], least_gain = loads[descent->last] * LEAST_GAIN;

    descent->work += (uint64_t)descent->matrix->machines * WORK_PER_LOOK;
    for (uint32_t to = 0; to < descent->matrix->machines; to++) {
        double room = loads[descent->last] - loads[to] - row[to];

        if (to == descent->last || room + descent->longest[to] <= least_gain)
            continue;
        if (MIN(freed, room) > least_gain &&
            MIN(freed, room) - WEIGHT_OF_WORK * (row[to] - freed) > best->merit)
            *best = (struct change){MIN(freed, room) - WEIGHT_OF_WORK * (row[to] - freed), task, to,
                                    task};
        descent->work += (uint64_t)(descent->starts[to + 1] - descent->starts[to]) * WORK_PER_LOOK;
        for (uint32_t at = descent->starts[to]; at < descent->starts[to + 1]; at++) {
            const struct partner *other = &descent->partners[at];
            double saved = freed - other->time_on_last, gain = MIN(saved, room + other->own_time);
            double merit = gain - WEIGHT_OF_WORK * (row[to] - other->own_time - saved);

            if (merit > best->merit && gain > least_gain)
                *best = (struct change){merit, task, to, other->task};
        }
    }
}

uint64_t schedule_descend(const struct time_matrix *matrix, struct schedule *schedule,
                          uint64_t most_work)
{
    struct descent descent = {matrix, schedule,
                              .partners = xcalloc(matrix->tasks, sizeof(struct partner)),
                              .starts = xcalloc(matrix->machines + 1, sizeof(uint32_t)),
                              .longest = xcalloc(matrix->machines, sizeof(double))};

    while (descent.work < most_work) {
        struct change best = {-INFINITY};
        uint32_t last = descent.last = schedule_last_machine(matrix, schedule);

        list_partners(&descent);
        for (uint32_t at = descent.starts[last];
             at < descent.starts[last + 1] && descent.work < most_work; at++)
            find_change(&descent, descent.partners[at].task, &best);
        if (best.merit == -INFINITY)
            break;
        schedule_move(matrix, schedule, best.task, best.machine);
        if (best.partner != best.task)
            schedule_move(matrix, schedule, best.partner, last);
    }
    free(descent.partners);
    free(descent.starts);
    free(descent.longest);
    return descent.work;
}
